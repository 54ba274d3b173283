package watch

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/fair"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/protocol"
	"github.com/ringkad/ringkad/storage"
)

const (
	// pollWait is how long a poll is held, which is under the asker's time-out.
	pollWait = 7 * time.Second
	// journalLength is how many writes may pass between two polls. A watcher that
	// misses more compares what it has.
	journalLength = 8192
	// journalLife is how long after the last poll writes are still noted.
	journalLife = time.Minute
	// maxAwaited bounds the keys of all polls that are held.
	maxAwaited = 1 << 16
)

// Journal is a holder's side of watches. It keeps nothing for a watcher between
// polls: only the addresses of the latest writes. It is safe for concurrent use.
type Journal struct {
	store *storage.Store

	mu       sync.Mutex
	log      []protocol.Address // log[i] has the cursor first+i
	first    uint64
	lastPoll time.Time
	byAsker  map[peer.ID]*poll
	byKey    map[protocol.KeyTag]map[*poll]bool
	awaited  *fair.Shares
}

// poll is one that is being held.
type poll struct {
	keys  map[protocol.KeyTag]bool
	woken task.Signal
	// cursor is that of the first write to one of the keys, or zero while there is none.
	cursor uint64
}

// NewJournal returns the journal of a store's writes.
func NewJournal(store *storage.Store) *Journal {
	j := &Journal{store: store, awaited: fair.NewShares(maxAwaited), byAsker: map[peer.ID]*poll{}, byKey: map[protocol.KeyTag]map[*poll]bool{}}
	store.Observe(j.note)
	return j
}

func (j *Journal) end() uint64 { return j.first + uint64(len(j.log)) }

func (j *Journal) note(stored []protocol.Address) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if time.Since(j.lastPoll) > journalLife {
		j.log, j.first = nil, 0
		return
	}
	for _, address := range stored {
		for p := range j.byKey[protocol.TagOf(address.Position())] {
			if p.cursor == 0 {
				p.cursor = j.end()
				p.woken.Raise()
			}
		}
		j.log = append(j.log, address)
	}
	if old := len(j.log) - journalLength; old > 0 {
		j.log, j.first = j.log[old:], j.first+uint64(old)
	}
}

// Answer fills in the reply to a poll, once there is news, or after pollWait.
func (j *Journal) Answer(ctx context.Context, asker fair.Party, call protocol.Poll, reply *protocol.Reply) error {
	p := &poll{keys: map[protocol.KeyTag]bool{}, woken: task.NewSignal()}
	for _, key := range call.Keys {
		p.keys[key] = true
	}
	if err := j.hold(asker, p, call.Cursor); err != nil {
		return err
	}
	p.woken.Wait(ctx, pollWait)
	log, cursor, missed := j.release(asker, p)
	reply.Cursor, reply.Missed = cursor, missed
	sent := map[protocol.Address]bool{}
	for size := 0; len(log) > 0 && size < protocol.PageBytes; log, reply.Cursor = log[1:], reply.Cursor+1 {
		if address := log[0]; p.keys[protocol.TagOf(address.Position())] && !sent[address] {
			e, err := j.store.Entry(address)
			if err != nil {
				return err
			} else if sent[address] = true; e != nil {
				reply.Entries, size = append(reply.Entries, e), size+e.Size()
			}
		}
	}
	return nil
}

// hold registers p, and wakes it at once if there is news already.
func (j *Journal) hold(asker fair.Party, p *poll, cursor uint64) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.awaited.Take(asker, 1+len(p.keys)) {
		return errors.New("the holder has too many watches from this peer or its subnet")
	}
	if j.lastPoll = time.Now(); j.first == 0 {
		j.first = 1<<62 + rand.Uint64N(1<<62) // so that no cursor from before a gap fits
	}
	if earlier := j.byAsker[asker.Peer]; earlier != nil {
		earlier.woken.Raise() // a watcher has one poll out, so it has given that one up
	}
	j.byAsker[asker.Peer] = p
	for key := range p.keys {
		if j.byKey[key] == nil {
			j.byKey[key] = map[*poll]bool{}
		}
		j.byKey[key][p] = true
	}
	known := cursor >= j.first && cursor <= j.end()
	for known && cursor < j.end() && !p.keys[protocol.TagOf(j.log[cursor-j.first].Position())] {
		cursor++
	}
	if !known {
		cursor = 1 // lost like any other that is too old
	}
	if cursor != j.end() {
		p.cursor = cursor
		p.woken.Raise()
	}
	return nil
}

// release returns the log from p's cursor on, which nothing changes, and that cursor.
func (j *Journal) release(asker fair.Party, p *poll) (log []protocol.Address, cursor uint64, missed bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.awaited.Return(asker, 1+len(p.keys)); j.byAsker[asker.Peer] == p {
		delete(j.byAsker, asker.Peer)
	}
	for key := range p.keys {
		if delete(j.byKey[key], p); len(j.byKey[key]) == 0 {
			delete(j.byKey, key)
		}
	}
	if p.cursor == 0 || p.cursor < j.first || j.first == 0 {
		return nil, j.end(), p.cursor != 0 || j.first == 0
	}
	return j.log[p.cursor-j.first:], p.cursor, false
}
