package overlay

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/ringkad/ringkad/internal/lookup"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/internal/transport"
	"github.com/ringkad/ringkad/kbucket"
)

// Call runs one request to c, within the bound on requests to one peer, and
// records in the table how it went.
func (o *Overlay) Call(ctx context.Context, c *kbucket.Contact, request func(context.Context) error) error {
	// A write to a stranger waits for a handshake, and so is no measure of one step.
	timing := afterDial
	if o.config.Network.Locate(c.ID()).IsValid() {
		timing = oneStep
	}
	return o.call(ctx, c, timing, func() {}, request)
}

// Check is Call for a request that is quick to answer. It gives up on c, and
// records it as failed, as soon as a thorough lookup would.
func (o *Overlay) Check(ctx context.Context, c *kbucket.Contact, request func(context.Context) error) error {
	outcome := make(chan error, 1)
	o.requests.Go(func(ctx context.Context) { outcome <- o.Call(ctx, c, request) })
	timer := time.NewTimer(o.Patience(c, lookup.Thorough).Timeout)
	defer timer.Stop()
	select {
	case err := <-outcome:
		return err
	case <-timer.C:
		o.failed(c, true)
		return errors.New("no reply in time")
	case <-ctx.Done():
		return ctx.Err()
	}
}

// attend is Call for a request that may take long. While it does, pings tell a
// busy peer from a dead one.
func attend[R any](ctx context.Context, o *Overlay, c *kbucket.Contact, request func(context.Context) (R, error)) (none R, _ error) {
	const longestPause = 2 * time.Second
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var result R
	outcome, pinged := make(chan error, 1), make(chan error, 1)
	if !o.requests.Go(func(open context.Context) {
		outcome <- o.call(open, c, unmeasured, func() {}, func(context.Context) (err error) {
			if result, err = request(ctx); err != nil && ctx.Err() != nil {
				return errors.Join(err, ErrRefused) // we gave up, so it says nothing about c
			}
			return err
		})
	}) {
		return none, task.ErrClosed
	}
	pause := 2 * o.Patience(c, lookup.Thorough).Slow
	if o.Standing(c).Suspect {
		pause = 0
	}
	for due := time.After(pause); ; {
		select {
		case err := <-outcome:
			return result, err
		case <-due:
			o.requests.Go(func(context.Context) { pinged <- o.Check(ctx, c, o.ping(c)) })
		case err := <-pinged:
			if blames(ctx, err) {
				return none, err
			}
			due = time.After(longestPause)
		case <-ctx.Done():
			return none, ctx.Err()
		case <-o.tasks.Context().Done():
			return none, task.ErrClosed
		}
	}
}

// ErrRefused marks an error of a peer that is alive and said no.
var ErrRefused = errors.New("refused")

// timing says when the time of a request is that of one round trip.
type timing uint8

const (
	oneStep timing = iota
	afterDial
	unmeasured
)

// blames reports whether err shows that a peer is dead, or no server.
func blames(ctx context.Context, err error) bool {
	return err != nil && ctx.Err() == nil && !errors.Is(err, ErrRefused) && !errors.Is(err, task.ErrBusy) &&
		!errors.Is(err, transport.ErrLocal) && !errors.Is(err, task.ErrClosed)
}

// call runs dialed when a new connection is up.
func (o *Overlay) call(ctx context.Context, c *kbucket.Contact, timing timing, dialed func(), request func(context.Context) error) error {
	if c.ID() == o.config.Self {
		return request(ctx)
	}
	start := time.Now()
	err := o.turns.Do(ctx, c.ID(), func() error {
		isNew, err := o.config.Network.Connect(ctx, c)
		if err != nil {
			return err
		}
		if isNew {
			o.mu.Lock()
			o.pace.Succeeded(time.Since(start))
			o.mu.Unlock()
			start = time.Now()
			dialed()
		}
		if err := request(ctx); err != nil {
			return err
		}
		o.answered(c, time.Since(start), timing == oneStep || timing == afterDial && isNew)
		return nil
	})
	if blames(ctx, err) {
		o.failed(c, !errors.Is(err, transport.ErrUnsupported))
	}
	return err
}

func (o *Overlay) answered(c *kbucket.Contact, took time.Duration, measured bool) {
	var from netip.Addr
	if !o.Standing(c).Member { // only a newcomer's network matters
		from = o.config.Network.Locate(c.ID())
	}
	o.mu.Lock()
	// The addresses that a peer gave us itself beat those we were told.
	if known := o.table.Standing(c.Position()); known.Proven {
		c = known.Contact
	}
	seen := kbucket.Sighting{At: time.Now(), From: from}
	if measured {
		o.pace.Succeeded(took)
		seen.RTT = took
	}
	admitted := o.see(c, seen)
	o.mu.Unlock()
	if admitted {
		o.config.Changed(c.ID(), true)
	}
}

// heard keeps a reply's contacts for later lookups, and returns them without
// ourselves.
func (o *Overlay) heard(contacts []*kbucket.Contact) []*kbucket.Contact {
	if len(contacts) == 0 {
		return nil
	}
	contacts = slices.DeleteFunc(slices.Clone(contacts), func(c *kbucket.Contact) bool { return c.ID() == o.config.Self })
	if o.remember(contacts, false); o.twin != nil {
		o.twin.remember(contacts, true)
	}
	return contacts
}

func (o *Overlay) remember(contacts []*kbucket.Contact, onlyDatagrams bool) {
	now := time.Now()
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, c := range contacts {
		if c.Datagrams() || !onlyDatagrams {
			o.table.Heard(c, now)
		}
	}
}
