package watch

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ringkad/ringkad/internal/ledger"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// followEvery is how often a watch looks for new holders, unless a poll fails first.
// Until then, any one of the old that still holds the key tells it of each write.
const followEvery = 10 * time.Second

// maxPages holds maxView entries with the largest values.
const maxPages = 4096

var errStopped = errors.New("the reader has stopped")

// watch is one stream. All but its inbox and holders belongs to the reader's goroutine.
type watch struct {
	*Hub
	call     protocol.Read
	position kbucket.Position
	yield    func(Event) bool
	view     *view
	inbox    inbox
	moved    task.Signal        // a holder may be gone
	holders  []*kbucket.Contact // guarded by the hub's lock
	state    Kind               // the last of Synced and Interrupted that it has shown, or Put
}

// Watch yields a Put for each live entry in call's Span, then Synced, and then their
// changes, until yield returns false or an error ends it.
func (h *Hub) Watch(ctx context.Context, call protocol.Read, yield func(Event) bool) error {
	if err := h.count(+1); err != nil {
		return err
	}
	defer h.count(-1) //nolint:errcheck // only a rise can fail
	ctx, cancel := h.tasks.Within(ctx)
	var following sync.WaitGroup
	defer following.Wait()
	defer cancel()
	w := &watch{Hub: h, call: call, position: kbucket.PositionOf(call.Key), yield: yield, view: newView(), moved: task.NewSignal()}
	w.inbox.filled = task.NewSignal()
	following.Go(func() { w.follow(ctx) })
	err := w.present(ctx)
	for err == nil && w.inbox.filled.Wait(ctx, w.view.rest(w.Now(), time.Minute)) {
		err = w.step(ctx)
	}
	if errors.Is(err, errStopped) {
		return nil
	}
	return cmp.Or(context.Cause(ctx), err)
}

// follow keeps the watch fed by its key's holders.
func (w *watch) follow(ctx context.Context) {
	defer w.subscribe(w, nil)
	var last uint64
	for pause, due := retryAfter, time.Now(); ; {
		holders, err := w.Holders(ctx, w.call.Key)
		if w.inbox.locate(holders); err == nil {
			w.subscribe(w, holders)
		} else {
			w.moved.Raise()
		}
		// A holder that refuses every poll must not cost a lookup a second.
		if roster := protocol.RosterHash(holders); err == nil && roster == last && time.Now().Before(due) {
			pause = min(2*pause, followEvery/2)
		} else {
			pause, last = retryAfter, roster
		}
		if due = time.Now().Add(followEvery); !task.Sleep(ctx, pause) || !w.moved.Wait(ctx, followEvery-pause) {
			return
		}
	}
}

func (w *watch) emit(events []Event, err error) error {
	for i := 0; i < len(events) && err == nil; i++ {
		if !w.yield(events[i]) {
			return errStopped
		}
	}
	return err
}

func (w *watch) present(ctx context.Context) (err error) {
	scanErr := w.Scan(ctx, w.call, func(records ledger.Records, _ bool) bool {
		now := w.Now()
		for i := 0; i < len(records) && err == nil; i++ {
			_, err = w.view.put(records[i], now)
		}
		err = w.emit(puts(records, now), err)
		return err == nil
	})
	return cmp.Or(err, scanErr)
}

// step deals with what is in the inbox, and with the time that has passed.
func (w *watch) step(ctx context.Context) error {
	m := w.inbox.take()
	if err := w.take(ctx, nil, m.entries); err != nil {
		return err
	}
	if err := w.compareAll(ctx, slices.Collect(maps.Values(m.doubted))); err != nil {
		return err
	}
	for w.view.rest(w.Now(), time.Minute) <= 0 {
		if err := w.emit(w.view.expire(w.Now()), nil); err != nil {
			return err
		}
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case m.searched && m.found == nil:
		return w.show(Interrupted, nil)
	case m.searched && w.state == Interrupted:
		return w.show(Synced, w.compareAll(ctx, m.found))
	case len(m.doubted) > 0 && w.state != Interrupted: // a poll is out by now
		return w.show(Synced, nil)
	}
	return nil
}

func (w *watch) show(state Kind, err error) error {
	if w.state == state {
		return err
	}
	w.state = state
	return w.emit([]Event{{Kind: state}}, err)
}

// compareAll takes what some holders have and the view lacks. It asks them all at
// once, and reads what was pushed meanwhile first, so that no event waits long.
func (w *watch) compareAll(ctx context.Context, holders []*kbucket.Contact) error {
	if len(holders) == 0 {
		return nil
	}
	theirs := task.Map(holders, len(holders), func(holder *kbucket.Contact) []protocol.Fingerprint {
		reply, err := w.Call(ctx, holder, protocol.Compare{Ranges: []kbucket.Prefix{w.position.Prefix(kbucket.MaxPrefixBits)}})
		if err != nil {
			return nil
		}
		return reply.Fingerprints
	})
	before := w.view.fingerprint
	err := w.take(ctx, nil, w.inbox.takeEntries())
	for i := 0; i < len(holders) && err == nil; i++ {
		if len(theirs[i]) != 1 {
			w.doubtAgain(holders[i])
		} else if theirs[i][0] != before && theirs[i][0] != w.view.fingerprint {
			err = w.readFrom(ctx, holders[i])
		}
	}
	return err
}

// take shows those of the entries that are news, but of each slot only the newest.
// Values that are left out come from the holder.
func (w *watch) take(ctx context.Context, holder *kbucket.Contact, entries []*protocol.Entry) error {
	newest := map[protocol.Slot]*protocol.Entry{}
	for _, e := range slices.Backward(entries) {
		if (e.Whole() || holder != nil) && w.call.Covers(e) && w.Publishers.Allow(e.Publisher) && w.view.lacks(e, w.Now()) &&
			e.Version().Compare(newest[e.Slot()].Version()) > 0 && e.Verify(w.Swarm) == nil {
			newest[e.Slot()] = e
		}
	}
	for _, e := range entries {
		if newest[e.Slot()] != e {
			continue
		}
		if !e.Whole() && e.Live(w.Now()) {
			if e = w.Fetch(ctx, holder, e); e == nil {
				w.doubtAgain(holder)
				return nil
			}
		}
		r := ledger.RecordOf(e)
		w.Shown(r)
		if err := w.emit(w.view.advance(r, w.Now())); err != nil {
			return err
		}
	}
	return nil
}

// readFrom takes all of a holder's pages. A liar cannot keep it paging for ever.
func (w *watch) readFrom(ctx context.Context, holder *kbucket.Contact) error {
	for call, pages := w.call, 0; pages < maxPages; pages++ {
		reply, failure := w.Call(ctx, holder, call)
		if failure != nil {
			w.doubtAgain(holder)
			break
		} else if err := w.take(ctx, holder, reply.Entries); err != nil || !call.Precedes(call.After, reply.Next) {
			return err
		}
		call.After = reply.Next
	}
	return nil
}

// doubtAgain has a comparison that failed repeated after the holder's next poll.
func (w *watch) doubtAgain(holder *kbucket.Contact) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if f := w.feeds[holder.ID()]; f != nil && f.watches[w] {
		f.watches[w] = false
	}
}
