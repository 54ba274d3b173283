package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ringkad/ringkad/internal/lookup"
	"github.com/ringkad/ringkad/internal/overlay"
	"github.com/ringkad/ringkad/internal/placement"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// slowUplink, in bytes a second, sizes the extra patience of a large write.
const slowUplink = 64 << 10

// ErrUncertain marks a failed write that some holder stored, or may have.
var ErrUncertain = errors.New("it may still take effect")

// write stores a parcel by a walk, and returns once a majority has it on disk. A
// holder that fails is replaced by the next closest server. The walk then goes on
// until R have answered.
func (r *Replicas) write(ctx context.Context, p *parcel, cutOff *overlay.CutOffLatch) error {
	var maybeStored bool
	err := r.operate(ctx, func() (tail func(context.Context), err error) {
		if err := cutOff.Err(); err != nil {
			return nil, err
		}
		seeds := p.job.seeds
		if seeds == nil {
			rd, err := r.gather(ctx, p.job.call, p.job.floor, func(*reading) bool { return true })
			if err != nil {
				return nil, err
			}
			seeds = rd.seeds()
		}
		w := r.startWriting(p.entry, seeds)
		maybeStored, err = r.await(ctx, w, p)
		return func(ctx context.Context) { _ = w.Finish(ctx) }, err
	})
	cutOff.Note(err)
	if p.stored = err == nil; err != nil && (maybeStored || p.sent) {
		return fmt.Errorf("%w; %w", err, ErrUncertain)
	}
	return err
}

func (r *Replicas) startWriting(e *protocol.Entry, seeds []*kbucket.Contact) *walk {
	return overlay.Start(r.Servers, overlay.Query[*protocol.Reply]{
		Key: e.Key, Width: R, Care: lookup.Exact, Widening: lookup.Wide, Seeds: seeds,
		Allowance: time.Duration(R*len(e.Value())) * time.Second / slowUplink,
		Ask: func(ctx context.Context, c *kbucket.Contact) (*protocol.Reply, []*kbucket.Contact, error) {
			reply, err := r.ask(ctx, c, protocol.Write{Entry: e})
			return reply, nil, err
		},
	})
}

func (r *Replicas) await(ctx context.Context, w *walk, p *parcel) (maybeStored bool, err error) {
	confirmed, refusal := map[*lookup.Candidate]bool{}, ""
	stored := func(c *lookup.Candidate) bool { return confirmed[c] }
	enough := func() bool { return placement.WriteQuorum(w.Lookup, stored) }
	done := func() bool { return enough() && w.Trusted() && r.connected(r.others(w)) }
	for step := range w.Steps(ctx) {
		if step.From != nil {
			confirmed[step.From], refusal = step.Reply.Refusal == "", cmp.Or(refusal, step.Reply.Refusal)
			maybeStored = maybeStored || step.Reply.Shed // an earlier copy of the request may have passed
		}
		if done() {
			break
		}
	}
	if p.copies, p.holders = count(w.Candidates(), stored), len(w.Front()); !done() {
		err = w.Err(ctx)
	}
	if err == nil {
		err = r.Judge(ctx, r.others(w))
	}
	if err == nil && !enough() {
		err = fmt.Errorf("only %d of %d holders stored the entry: %s", p.copies, p.holders, cmp.Or(refusal, "the others did not answer"))
	}
	refused := func(c *lookup.Candidate) bool { return c.State == lookup.Heard || answered(c) && !stored(c) }
	return maybeStored || count(w.Candidates(), refused) < len(w.Candidates()), err
}
