// Package watch streams the changes under a key. A node keeps one poll out to each
// holder of the keys that it watches, and the holder answers it as soon as it has
// stored something. So clients can watch too, and a holder never queues for them.
package watch

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/ledger"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// retryAfter is the pause after a poll that failed, or came back at once with nothing.
const retryAfter = time.Second

// ErrTooMany means that a node has as many watches as one poll can name.
var ErrTooMany = fmt.Errorf("this peer has %d watches open already", protocol.MaxPolled)

// Config wires a Hub to its node.
type Config struct {
	Swarm      protocol.Swarm
	Publishers protocol.Publishers
	Now        func() time.Time
	// Holders returns the servers that hold a key.
	Holders func(ctx context.Context, key string) ([]*kbucket.Contact, error)
	// Scan is a quorum read of a span.
	Scan func(context.Context, protocol.Read, func(records ledger.Records, stale bool) bool) error
	// Ask sends one request, and Call does so through the table, with a refusal
	// as an error.
	Ask, Call func(context.Context, *kbucket.Contact, protocol.Call) (*protocol.Reply, error)
	// Fetch returns a verified entry whole, or a newer one, or nil.
	Fetch func(context.Context, *kbucket.Contact, *protocol.Entry) *protocol.Entry
	// Shown is told of each version that a watch takes from a holder.
	Shown func(ledger.Record)
}

// Hub is the watching side of a node. It is safe for concurrent use.
type Hub struct {
	Config
	tasks *task.Group

	mu      sync.Mutex // guards the feeds too
	feeds   map[peer.ID]*feed
	watches int
}

// feed polls one holder for all the watches that follow it.
type feed struct {
	holder *kbucket.Contact
	// watches says of each whether it has been told to compare itself with the
	// holder, since the polls began to cover it without a gap.
	watches   map[*watch]bool
	interrupt context.CancelFunc // ends the poll that is out
}

// NewHub returns a hub with no watches.
func NewHub(config Config) *Hub {
	return &Hub{Config: config, tasks: task.NewGroup(), feeds: map[peer.ID]*feed{}}
}

// Close ends all watches.
func (h *Hub) Close() { h.tasks.Close() }

func (h *Hub) count(change int) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.watches+change > protocol.MaxPolled {
		return ErrTooMany
	}
	h.watches += change
	return nil
}

// subscribe has w fed by these holders, and no others.
func (h *Hub) subscribe(w *watch, holders []*kbucket.Contact) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, c := range w.holders {
		if f := h.feeds[c.ID()]; !slices.ContainsFunc(holders, func(d *kbucket.Contact) bool { return d.ID() == c.ID() }) {
			if delete(f.watches, w); len(f.watches) == 0 {
				f.interrupt()
			}
		}
	}
	w.holders = holders
	for _, c := range holders {
		f := h.feeds[c.ID()]
		if f == nil {
			f = &feed{watches: map[*watch]bool{}, interrupt: func() {}}
			h.feeds[c.ID()] = f
			h.tasks.Go(func(ctx context.Context) { h.poll(ctx, f) })
		}
		if _, fed := f.watches[w]; !fed {
			f.watches[w] = false
			f.interrupt() // the cursor makes that free of loss
		}
		f.holder = c
	}
}

func (h *Hub) poll(ctx context.Context, f *feed) {
	for cursor := uint64(0); ctx.Err() == nil; {
		round, cancel := context.WithCancel(ctx)
		holder, call := h.nextPoll(f, cursor, cancel)
		if holder == nil {
			cancel()
			return
		}
		start := time.Now()
		reply, err := h.Ask(round, holder, call)
		failed := err != nil || reply.Refusal != "" || reply.Cursor == 0
		if !failed {
			cursor = reply.Cursor
			h.deliver(f, reply)
		} else if round.Err() == nil {
			h.each(f, func(w *watch) { w.moved.Raise() })
		}
		if failed || call.Cursor != 0 && len(reply.Entries) == 0 {
			task.Sleep(round, retryAfter-time.Since(start))
		}
		cancel()
	}
}

// nextPoll returns no holder, and ends the feed, if no watch is left.
func (h *Hub) nextPoll(f *feed, cursor uint64, interrupt context.CancelFunc) (*kbucket.Contact, protocol.Poll) {
	h.mu.Lock()
	defer h.mu.Unlock()
	call := protocol.Poll{Cursor: cursor}
	if len(f.watches) == 0 {
		delete(h.feeds, f.holder.ID())
		return nil, call
	}
	if cursor != 0 { // the first poll may dial, and is answered at once
		f.interrupt = interrupt
	}
	for w, compared := range f.watches {
		if call.Keys = append(call.Keys, protocol.TagOf(&w.position)); cursor != 0 && !compared {
			f.watches[w] = true
			w.inbox.doubt(f.holder)
		}
	}
	return f.holder, call
}

func (h *Hub) deliver(f *feed, reply *protocol.Reply) {
	byKey := map[string][]*protocol.Entry{}
	for _, e := range reply.Entries {
		byKey[e.Key] = append(byKey[e.Key], e)
	}
	h.each(f, func(w *watch) {
		if entries := byKey[w.call.Key]; len(entries) > 0 {
			w.inbox.put(f.holder, entries)
		}
		f.watches[w] = f.watches[w] && !reply.Missed
	})
}

func (h *Hub) each(f *feed, do func(*watch)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for w := range f.watches {
		do(w)
	}
}
