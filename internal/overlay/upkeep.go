package overlay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
)

// FindQuery returns the query for the K peers closest to key.
func (o *Overlay) FindQuery(key string) Query[[]*kbucket.Contact] {
	return Query[[]*kbucket.Contact]{
		Key: key, Width: kbucket.K,
		Ask: func(ctx context.Context, c *kbucket.Contact) (reply, closer []*kbucket.Contact, err error) {
			closer, err = o.config.Find(ctx, c, key)
			return closer, closer, err
		},
	}
}

// Reach returns nil if any server answers. It tries a few members before it
// resorts to Revive.
func (o *Overlay) Reach(ctx context.Context) error {
	const atOnce = 3
	members := o.Closest(&o.position, 2*atOnce, "")
	if len(members) > 0 && o.hail(ctx, members, atOnce, func(*kbucket.Contact) bool { return true }) == nil {
		return nil
	}
	return o.Revive(ctx)
}

// Revive asks every peer that could lead back into the swarm: those given, the
// bootstrap peers, and contacts that are near, lost or saved. It returns nil as
// soon as one that was no member answers, or in the end if any did.
func (o *Overlay) Revive(ctx context.Context, also ...*kbucket.Contact) error {
	members := o.Members()
	seeds := slices.Concat(also, o.config.Bootstrap, o.Save().Contacts)
	if len(seeds) == 0 {
		return errors.New("no peer is known")
	}
	return o.hail(ctx, seeds, len(seeds), func(c *kbucket.Contact) bool {
		return !slices.ContainsFunc(members, func(m *kbucket.Contact) bool { return m.ID() == c.ID() })
	})
}

// hail asks the given peers and no others, until one that is enough answers.
// Later answers still reach the table.
func (o *Overlay) hail(ctx context.Context, peers []*kbucket.Contact, width int, enough func(*kbucket.Contact) bool) error {
	key := string(o.config.Self)
	w := Start(o, Query[struct{}]{
		Key: key, Width: width, Seeds: peers,
		Ask: func(ctx context.Context, c *kbucket.Contact) (struct{}, []*kbucket.Contact, error) {
			closer, err := o.config.Find(ctx, c, key)
			o.heard(closer)
			return struct{}{}, nil, err
		},
	})
	for step := range w.Steps(ctx) {
		if step.From != nil && enough(step.From.Contact) {
			return nil
		}
	}
	if err := w.Err(ctx); err != nil || len(w.Answered()) > 0 {
		return err
	}
	return cmp.Or(w.Failure, fmt.Errorf("no answer from %s", describe(peers)))
}

func describe(contacts []*kbucket.Contact) string {
	first := contacts[0].ID().String()
	if addrs := contacts[0].AddrInfo().Addrs; len(addrs) > 0 {
		first = addrs[0].String()
	}
	if others := len(distinct(contacts)) - 1; others > 0 {
		return fmt.Sprintf("%s and %d more", first, others)
	}
	return first
}

// Refresh looks up our own position, which introduces us to our neighbours,
// and then a key in every bucket that has not been refreshed since the given
// time. It returns how many neighbours answered.
func (o *Overlay) Refresh(ctx context.Context, since time.Time) (neighbours int, err error) {
	start := func(key string) *Walk[[]*kbucket.Contact] {
		query := o.FindQuery(key)
		query.Paths = ToTheEnd
		return Start(o, query)
	}
	w := start(string(o.config.Self))
	if _ = w.Finish(ctx); o.interrupted(ctx) != nil { // liars must not keep a node from joining
		return 0, o.interrupted(ctx)
	}
	o.mu.Lock()
	due := o.table.Unrefreshed(since)
	o.mu.Unlock()
	task.Each(due, kbucket.RefreshesAtOnce, func(bucket int) {
		key := kbucket.KeyInBucket(&o.position, bucket, rand.New(rand.NewPCG(rand.Uint64(), 0)))
		if w := start(key); w.Finish(ctx) == nil {
			o.mu.Lock()
			defer o.mu.Unlock()
			o.table.Sample(&w.target, w.Answered(), time.Now())
		}
	})
	if err = o.interrupted(ctx); err == nil {
		o.refreshed.Store(true)
	}
	return len(w.Answered()), err
}

// interrupted returns why ctx or the overlay has ended, if either has.
func (o *Overlay) interrupted(ctx context.Context) error {
	return cmp.Or(ctx.Err(), context.Cause(o.tasks.Context()))
}

// Probe checks the contacts that are due for it, and reports whether one that
// was lost is back.
func (o *Overlay) Probe(ctx context.Context) (regained bool) {
	o.mu.Lock()
	o.table.Forget(time.Now())
	due := o.table.DueForProbe(time.Now())
	o.mu.Unlock()
	suspect := func(c *kbucket.Contact) bool { return o.Standing(c).Suspect }
	var lost []*kbucket.Contact
	for _, c := range due {
		if suspect(c) {
			lost = append(lost, c)
		}
	}
	task.Each(due, kbucket.ProbesAtOnce, func(c *kbucket.Contact) {
		_ = o.Call(ctx, c, o.ping(c)) // Call records the outcome, which is all that a probe is for
	})
	return len(slices.DeleteFunc(lost, suspect)) > 0
}

// Ping lets the table know at once whether each of some peers is alive.
func (o *Overlay) Ping(ctx context.Context, peers []*kbucket.Contact) {
	task.Each(peers, kbucket.K, func(c *kbucket.Contact) { _ = o.Check(ctx, c, o.ping(c)) })
}

func (o *Overlay) ping(c *kbucket.Contact) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := o.config.Find(ctx, c, string(c.ID()))
		return err
	}
}

func (o *Overlay) looked(target *kbucket.Position) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.table.Looked(target, time.Now())
}
