// Package task gives goroutines an owner, and has the waits that they share.
package task

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// ErrClosed is the cause with which a closed Group's context ends.
var ErrClosed = errors.New("the node is closed")

// Group owns goroutines: Close cancels them and waits. It is safe for
// concurrent use.
type Group struct {
	ctx    context.Context
	cancel context.CancelCauseFunc

	mu      sync.Mutex // orders Go against Close
	running sync.WaitGroup
}

// NewGroup returns an open group.
func NewGroup() *Group {
	ctx, cancel := context.WithCancelCause(context.Background())
	return &Group{ctx: ctx, cancel: cancel}
}

// Context returns a context that ends when the group closes.
func (g *Group) Context() context.Context { return g.ctx }

// Go runs f in a goroutine, unless the group is closed, and reports which.
func (g *Group) Go(f func(ctx context.Context)) bool {
	if !g.Enter() {
		return false
	}
	go func() {
		defer g.Leave()
		f(g.ctx)
	}()
	return true
}

// Enter makes Close wait for the calling goroutine until it calls Leave. It
// returns false, and the caller must not call Leave, if the group is closed.
func (g *Group) Enter() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ctx.Err() != nil {
		return false
	}
	g.running.Add(1)
	return true
}

// Leave undoes Enter.
func (g *Group) Leave() { g.running.Done() }

// Close cancels the group's goroutines and waits for them.
func (g *Group) Close() {
	g.mu.Lock()
	g.cancel(ErrClosed)
	g.mu.Unlock()
	g.running.Wait()
}

// Signal wakes one goroutine. Signals that arrive while it works fold into one.
type Signal chan struct{}

// NewSignal returns a signal that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Wait waits until s is raised or d has passed, and returns false if ctx
// ended first. A nil Signal just sleeps.
func (s Signal) Wait(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-s:
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Sleep waits for d, and returns false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	return Signal(nil).Wait(ctx, d)
}

// Each calls f for every item, at most limit at a time, and waits for them.
func Each[T any](items []T, limit int, f func(T)) {
	While(items, limit, func(item T) bool {
		f(item)
		return true
	})
}

// Map is Each with the results, in order.
func Map[T, R any](items []T, limit int, f func(T) R) []R {
	results := make([]R, len(items))
	run(len(items), limit, func(i int) bool {
		results[i] = f(items[i])
		return true
	})
	return results
}

// While is Each until f returns false. It starts items in order, and returns how
// many it did. The caller's goroutine does its share.
func While[T any](items []T, limit int, f func(T) bool) int {
	return run(len(items), limit, func(i int) bool { return f(items[i]) })
}

func run(n, limit int, f func(int) bool) int {
	var next atomic.Int64
	var stopped atomic.Bool
	work := func() {
		for !stopped.Load() {
			if i := int(next.Add(1)) - 1; i >= n {
				return
			} else if !f(i) {
				stopped.Store(true)
			}
		}
	}
	var running sync.WaitGroup
	for range min(limit, n) - 1 {
		running.Go(work)
	}
	work()
	running.Wait()
	return min(int(next.Load()), n)
}

// Within returns a context that also ends when the group closes, with ErrClosed as
// its cause.
func (g *Group) Within(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(g.ctx, func() { cancel(ErrClosed) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}
