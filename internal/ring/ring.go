package ring

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/ringkad/ringkad/internal/overlay"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// maxSending bounds the messages in flight. Past it they are dropped, which the
// protocol takes as loss.
const maxSending = 4 * protocol.MaxRing

// Config wires a Ring to its node.
type Config struct {
	Self    *kbucket.Contact
	Servers *overlay.Overlay
	Now     func() time.Time
	// Ask sends one request.
	Ask func(context.Context, *kbucket.Contact, protocol.Call) (*protocol.Reply, error)
	// Changed is told when the members or the coordinator change. It must not block.
	Changed func()
}

// Ring drives a Machine. It is safe for concurrent use.
type Ring struct {
	config  Config
	tasks   *task.Group
	wake    task.Signal
	sending chan struct{}

	mu       sync.Mutex
	machine  *Machine
	passes   []Pass
	observed bool      // the machine knows of the table's last change
	wakeAt   time.Time // of keepTime's timer; zero while it is setting it
}

// Start takes part in a ring until Stop.
func Start(config Config) *Ring {
	r := &Ring{
		config: config, tasks: task.NewGroup(), wake: task.NewSignal(), sending: make(chan struct{}, maxSending),
		machine: NewMachine(config.Self, rand.Uint64),
	}
	r.tasks.Go(r.keepTime)
	return r
}

// Stop resigns, if this server coordinates, and ends its part in the ring.
func (r *Ring) Stop(ctx context.Context) {
	r.tasks.Close()
	r.mu.Lock()
	sends := r.machine.Resign(r.config.Now())
	r.mu.Unlock()
	task.Each(sends, protocol.MaxRing, func(s Send) {
		_, _ = r.config.Ask(ctx, s.To, s.Call) // one who misses it waits out the lease
	})
}

// TableChanged tells the ring that a server has come or gone. It does not block.
func (r *Ring) TableChanged() {
	r.mu.Lock()
	r.observed = false
	r.mu.Unlock()
	r.wake.Raise()
}

// Status returns the ring as this server sees it.
func (r *Ring) Status() (s Status) {
	r.do(func(m *Machine, now time.Time) []Send {
		s = m.Status(now)
		return nil
	})
	return s
}

// Handle takes a Survey, Elect or Beat from another server.
func (r *Ring) Handle(from *kbucket.Contact, call protocol.Call) (standing protocol.Standing) {
	r.do(func(m *Machine, now time.Time) (sends []Send) {
		sends = m.Handle(from, call, now)
		standing = m.Standing(now)
		return sends
	})
	return standing
}

// do applies one event to the machine, and carries out what follows.
func (r *Ring) do(event func(*Machine, time.Time) []Send) {
	r.mu.Lock()
	defer r.mu.Unlock()
	m, now := r.machine, r.config.Now()
	if !r.observed {
		r.observe()
	}
	sends := event(m, now)
	due, survey := m.Tick(now)
	for _, s := range append(sends, due...) {
		r.send(s)
	}
	if survey {
		r.tasks.Go(r.survey)
	}
	switch at := m.Wake(now); {
	case r.wakeAt.IsZero():
		r.wakeAt = at
	case at.Before(r.wakeAt): // a later one can wait until the timer fires
		r.wakeAt = at
		r.wake.Raise()
	}
	if m.Changed(now) {
		status := m.Status(now)
		r.tasks.Go(func(ctx context.Context) {
			r.config.Servers.Ping(ctx, status.Disputed(r.config.Self, r.config.Servers.Alive()))
		})
		r.config.Changed()
	}
}

func (r *Ring) observe() {
	r.observed = true
	r.machine.Observe(r.config.Servers.Alive(), r.config.Servers.Typical())
}

func (r *Ring) keepTime(ctx context.Context) {
	for wait := time.Duration(0); r.wake.Wait(ctx, wait); {
		r.do(func(*Machine, time.Time) []Send {
			r.observe()
			r.wakeAt = time.Time{}
			return nil
		})
		r.mu.Lock()
		wait = r.wakeAt.Sub(r.config.Now())
		r.mu.Unlock()
	}
}

func (r *Ring) send(s Send) {
	r.note(s)
	select {
	case r.sending <- struct{}{}:
	default:
		return
	}
	r.tasks.Go(func(ctx context.Context) {
		defer func() { <-r.sending }()
		if s.To.ID() == r.config.Self.ID() {
			r.Handle(s.To, s.Call) // a ring of one
			return
		}
		var reply *protocol.Reply
		if r.config.Servers.Check(ctx, s.To, func(ctx context.Context) (err error) {
			reply, err = r.config.Ask(ctx, s.To, s.Call)
			return err
		}) == nil {
			r.do(func(m *Machine, now time.Time) []Send {
				m.Answered(s.To, reply.Standing, now)
				return nil
			})
		}
	})
}

// survey is a lookup of our own position, so it also finds servers that the
// table lacks.
func (r *Ring) survey(ctx context.Context) {
	w := overlay.Start(r.config.Servers, overlay.Query[*protocol.Reply]{
		Key: string(r.config.Self.ID()), Width: SurveyWidth, Allowance: SurveyAllowance,
		Ask: func(ctx context.Context, c *kbucket.Contact) (*protocol.Reply, []*kbucket.Contact, error) {
			reply, err := r.config.Ask(ctx, c, protocol.Survey{})
			if err != nil {
				return nil, nil, err
			}
			return reply, reply.Closer, nil
		},
	})
	var survey Survey
	for step := range w.Steps(ctx) {
		if step.From != nil {
			survey.Add(step.From.Contact, step.Reply, r.config.Now())
		}
	}
	if err := w.Err(ctx); err != nil && !errors.Is(err, overlay.ErrMisled) { // the machine waits for every survey
		return
	}
	r.do(func(m *Machine, now time.Time) []Send {
		r.observe()
		return survey.Conclude(m, w.Candidates(), now)
	})
}
