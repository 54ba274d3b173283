package task

import (
	"context"
	"iter"
	"sync"
	"time"
)

// linger is how long a window that is not full waits for another item.
const linger = time.Millisecond

// Windows cuts a sequence into slices that each weigh up to room, or a little more.
// It reads one window ahead. A window ends early when the sequence stalls, so an
// item never waits for a later one.
//
// The sequence runs on a goroutine of its own. If the loop ends early, that returns
// at the next item: nothing can interrupt a sequence that is blocked.
func Windows[T any](ctx context.Context, items iter.Seq[T], room int, weigh func(T) int) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		w := &window[T]{begun: NewSignal(), closed: NewSignal(), taken: NewSignal()}
		go w.fill(ctx, items, room, weigh)
		for ended := false; !ended; {
			var full []T
			if full, ended = w.take(ctx); ctx.Err() != nil || len(full) > 0 && !yield(full) {
				return
			}
		}
	}
}

type window[T any] struct {
	begun, closed, taken Signal

	mu          sync.Mutex
	items       []T
	weight      int
	full, ended bool
}

func (w *window[T]) fill(ctx context.Context, items iter.Seq[T], room int, weigh func(T) int) {
	for item := range items {
		w.mu.Lock()
		w.items, w.weight = append(w.items, item), w.weight+weigh(item)
		w.full = w.weight >= room
		full := w.full
		w.mu.Unlock()
		if w.begun.Raise(); full {
			w.closed.Raise()
			select {
			case <-w.taken:
			case <-ctx.Done():
			}
		}
		if ctx.Err() != nil {
			return
		}
	}
	w.mu.Lock()
	w.ended = true
	w.mu.Unlock()
	w.begun.Raise()
	w.closed.Raise()
}

func (w *window[T]) take(ctx context.Context) (items []T, ended bool) {
	for seen := 0; ctx.Err() == nil; {
		w.mu.Lock()
		if w.full || w.ended || seen > 0 && seen == len(w.items) {
			defer w.mu.Unlock()
			if w.full {
				w.taken.Raise()
			}
			items, w.items, w.weight, w.full = w.items, nil, 0, false
			return items, w.ended
		}
		seen = len(w.items)
		w.mu.Unlock()
		if seen == 0 {
			w.begun.Wait(ctx, time.Hour)
		} else {
			w.closed.Wait(ctx, linger)
		}
	}
	return nil, true
}
