package kad

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ringkad/ringkad/internal/lookup"
	"github.com/ringkad/ringkad/internal/overlay"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/internal/transport"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// maxWrites bounds the peers that one write goes to, however its front moves or widens.
const maxWrites = 10 * kbucket.K

// ErrNotStored means that no server confirmed a write.
var ErrNotStored = errors.New("no server stored it")

// writeFunc stores something on one peer, and returns nil once that is confirmed.
type writeFunc func(context.Context, *kbucket.Contact) error

// spread writes to the K live peers closest to key, and returns how many peers
// confirmed. It does not wait for the walk to end: once its front has settled,
// each write travels with that peer's request. A server that is alone in its
// swarm is its own one holder.
func (d *DHT) spread(ctx context.Context, key string, write writeFunc) (int, error) {
	type outcome struct {
		to  *lookup.Candidate
		err error
	}
	outcomes := make(chan outcome, maxWrites)
	sent := map[*lookup.Candidate]bool{}
	w, err := d.search(ctx, protocol.FindNode, key, aim{widening: lookup.Surveying}, func(w *walk, _ step) bool {
		if !w.Settled() {
			return true
		}
		for _, c := range w.Prospects() {
			if contact := c.Contact; !sent[c] && len(sent) < maxWrites {
				sent[c] = true
				if !d.tasks.Go(func(ctx context.Context) { outcomes <- outcome{c, d.send(ctx, contact, write)} }) {
					outcomes <- outcome{c, task.ErrClosed}
				}
			}
		}
		return true
	})
	if err != nil {
		return 0, err
	}
	awaited, wait := map[*lookup.Candidate]bool{}, time.Duration(0)
	for _, c := range w.Front() {
		if sent[c] {
			awaited[c], wait = true, max(wait, d.Peers.Patience(c.Contact, lookup.Thorough).GiveUp)
		}
	}
	if len(sent) == 0 {
		return 1, nil
	}
	stored, cause := 0, error(nil)
	var late <-chan time.Time // armed by the first confirmation
	for len(awaited) > 0 {
		select {
		case o := <-outcomes:
			delete(awaited, o.to)
			if cause = cmp.Or(cause, o.err); o.err == nil {
				if stored++; late == nil {
					late = time.After(wait)
				}
			}
		case <-late:
			clear(awaited)
		case <-ctx.Done():
			return stored, ctx.Err()
		}
	}
	if stored == 0 {
		return 0, fmt.Errorf("%w: %w", ErrNotStored, cause)
	}
	return stored, d.shortfall(w)
}

func (d *DHT) send(ctx context.Context, c *kbucket.Contact, write writeFunc) error {
	return d.Peers.Call(ctx, c, func(ctx context.Context) error { return refusal(c, write(ctx, c)) })
}

// refusal tells a write that c has refused, by a reset stream, from a peer that is gone.
func refusal(c *kbucket.Contact, err error) error {
	if errors.Is(err, transport.ErrRefused) {
		return fmt.Errorf("%w by %s", overlay.ErrRefused, c.ID())
	}
	return err
}
