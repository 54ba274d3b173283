package member

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/ringkad/ringkad/internal/task"
)

// readyPatience is how long Ready waits for a swarm that does not answer. It
// spans several attempts, for peers that start at the same time.
const readyPatience = 30 * time.Second

// readiness is the outcome of the latest attempt to join.
type readiness struct {
	mu      sync.Mutex
	state   joinState
	changed chan struct{} // closed and replaced at each change
}

type joinState struct {
	settled bool  // the tables are as full as they can get for now
	ready   bool  // and the node has caught up
	lonely  bool  // any new member is news
	err     error // why the last attempt failed
}

func newReadiness() *readiness { return &readiness{changed: make(chan struct{})} }

func (r *readiness) set(state joinState) {
	r.mu.Lock()
	defer r.mu.Unlock()
	close(r.changed)
	r.state, r.changed = state, make(chan struct{})
}

func (r *readiness) get() (joinState, <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.state, r.changed
}

func (r *readiness) isLonely() bool {
	state, _ := r.get()
	return state.lonely
}

// IsReady reports whether Ready would return nil at once.
func (m *Member) IsReady() bool {
	state, _ := m.readiness.get()
	return state.ready
}

// Ready waits until the node has joined and caught up.
func (m *Member) Ready(ctx context.Context) error {
	deadline := time.Now().Add(readyPatience)
	return m.await(ctx, time.After(readyPatience), func(s joinState) (bool, error) {
		return s.ready || s.err != nil && !time.Now().Before(deadline), s.err
	})
}

// Settled waits until the first attempt to join has ended, well or not.
func (m *Member) Settled(ctx context.Context) error {
	return m.await(ctx, nil, func(s joinState) (bool, error) { return s.settled, nil })
}

// await asks done at every change, and when recheck fires.
func (m *Member) await(ctx context.Context, recheck <-chan time.Time, done func(joinState) (bool, error)) error {
	closed := m.tasks.Context()
	for closed.Err() == nil {
		state, changed := m.readiness.get()
		if ok, err := done(state); ok {
			return err
		}
		select {
		case <-changed:
		case <-recheck:
		case <-closed.Done():
		case <-ctx.Done():
			if state.err != nil {
				return fmt.Errorf("%w: %w", ctx.Err(), state.err)
			}
			return ctx.Err()
		}
	}
	return task.ErrClosed
}
