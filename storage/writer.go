package storage

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/ringkad/ringkad/internal/task"
)

const (
	// maxWaiting bounds the queue of writes. Past it, callers wait.
	maxWaiting = 1024

	// sweepLag lets rows that end at about the same time share a transaction.
	// Reads do not depend on the sweep.
	sweepLag = time.Second
	// sweepRetry is the pause after a sweep has failed.
	sweepRetry = time.Minute
	// compactLag lets a run of deletions end before their space is reclaimed.
	compactLag = 10 * time.Second

	never = math.MaxInt64
)

// write is some changes that wait for the writer. One that refuses must not have
// changed anything.
type write struct {
	changes []func(*batch) error
	results []error // of those that have been applied
	done    chan struct{}
}

// commit runs the changes in order and returns the first error, once those
// that were accepted are on disk. Only each by itself is atomic.
func (s *Store) commit(changes ...func(*batch) error) error { return cmp.Or(s.commitEach(changes)...) }

func (s *Store) commitEach(changes []func(*batch) error) []error {
	if len(changes) == 0 {
		return nil
	}
	w, closed := &write{changes, make([]error, 0, len(changes)), make(chan struct{})}, s.tasks.Context().Done()
	select {
	case s.writes <- w:
		select {
		case <-w.done:
			return w.results
		case <-closed:
		}
	case <-closed:
	}
	return slices.Repeat([]error{task.ErrClosed}, len(changes))
}

// writer is the state of the one goroutine that changes the store.
type writer struct {
	*Store
	sweepAt      int64 // Unix nanoseconds
	compactAt    int64
	liveBytes    int64
	queue, ended []*write
}

func (s *Store) runWriter(ctx context.Context) {
	w := &writer{Store: s, compactAt: never}
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case first := <-s.writes:
			for w.queue = append(w.queue, first); len(w.queue) > 0 && ctx.Err() == nil; {
				w.fold()
				w.tidy(w.Now())
			}
		case <-timer.C:
			w.tidy(w.Now())
		}
		timer.Reset(time.Unix(0, min(w.sweepAt, w.compactAt)).Sub(w.Now()))
	}
}

// fold commits the writes that are begun, and whatever waits behind them, with one
// sync. Each long one gets a turn, so that it does not hold up the short ones.
func (w *writer) fold() {
	const turn = 256
	var applied []*error
	err := w.transact(func(b *batch) {
		for !b.full() && w.admit() {
			next := w.queue[0]
			w.queue = w.queue[1:]
			for i := 0; i < turn && !b.full() && len(next.results) < len(next.changes); i++ {
				next.results = append(next.results, next.changes[len(next.results)](b))
				applied = append(applied, &next.results[len(next.results)-1])
			}
			if len(next.results) < len(next.changes) {
				w.queue = append(w.queue, next)
			} else {
				w.ended = append(w.ended, next)
			}
		}
	})
	if err != nil {
		for _, result := range applied {
			*result = err
		}
		for _, write := range w.queue {
			write.results = append(write.results, slices.Repeat([]error{err}, len(write.changes)-len(write.results))...)
		}
		w.ended, w.queue = append(w.ended, w.queue...), nil
	}
	for _, write := range w.ended {
		close(write.done)
	}
	w.ended = nil
}

// admit moves waiting writes to the queue, and reports whether it has any.
func (w *writer) admit() bool {
	for len(w.queue) < maxWaiting && len(w.writes) > 0 {
		w.queue = append(w.queue, <-w.writes)
	}
	return len(w.queue) > 0
}

func (w *writer) transact(fill func(*batch)) error {
	free, err := w.engine.free()
	if err != nil {
		return err
	}
	if free < diskFloor {
		return diskFull(free, diskFloor)
	}
	var b *batch
	if err := w.engine.update(func(txn transaction) error {
		b = newBatch(txn, &w.config, free, w.Now())
		fill(b)
		return b.finish()
	}); err != nil {
		return err
	}
	w.bytes.Store(b.counters[totalKey].value)
	if len(b.cells) > 0 {
		w.changes.Add(1)
	}
	if observe := w.observer.Load(); observe != nil && len(b.stored) > 0 {
		(*observe)(b.stored)
	}
	w.liveBytes = b.counters[totalKey].value + b.counters[noteBytesKey].value
	if b.firstDrop != never {
		w.sweepAt = min(w.sweepAt, b.firstDrop+int64(sweepLag))
	}
	if b.removed {
		w.compactAt = min(w.compactAt, b.now.Add(compactLag).UnixNano())
	}
	return nil
}

// tidy does one transaction's worth of sweeping, so that writes get their turn.
func (w *writer) tidy(now time.Time) {
	if now.UnixNano() >= w.sweepAt {
		w.sweepAt = never
		if err := w.transact((*batch).sweep); err != nil {
			w.sweepAt = now.Add(sweepRetry).UnixNano()
		}
	} else if now.UnixNano() >= w.compactAt {
		w.compactAt = never
		if free, err := w.engine.free(); err != nil || free < diskFloor || w.engine.compact(w.liveBytes) != nil {
			w.compactAt = now.Add(sweepRetry).UnixNano()
		}
	}
}
