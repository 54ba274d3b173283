package storage

import (
	"context"
	"math"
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

// write is a change that waits for the writer. If apply refuses, it must not
// have changed anything.
type write struct {
	apply func(*batch) error
	done  chan<- error // has room for the result
}

// commit runs the changes in order and returns the first error, once those
// that were accepted are on disk. It is not atomic.
func (s *Store) commit(changes ...func(*batch) error) error {
	closed := s.tasks.Context().Done()
	done := make(chan error, len(changes))
	for _, apply := range changes {
		select {
		case s.writes <- write{apply, done}:
		case <-closed:
			return task.ErrClosed
		}
	}
	var first error
	for range changes {
		select {
		case err := <-done:
			if first == nil {
				first = err
			}
		case <-closed:
			return task.ErrClosed
		}
	}
	return first
}

// writer is the state of the one goroutine that changes the store.
type writer struct {
	*Store
	sweepAt   int64 // Unix nanoseconds
	compactAt int64
	liveBytes int64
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
			w.fold(first)
		case <-timer.C:
			w.tidy(w.Now())
		}
		timer.Reset(time.Unix(0, min(w.sweepAt, w.compactAt)).Sub(w.Now()))
	}
}

// fold commits first and whatever waits behind it with one sync.
func (w *writer) fold(first write) {
	writes, results := []write{first}, []error{nil}
	err := w.transact(func(b *batch) {
		results[0] = first.apply(b)
		for !b.full() && len(w.writes) > 0 {
			next := <-w.writes
			writes, results = append(writes, next), append(results, next.apply(b))
		}
	})
	for i, write := range writes {
		if err != nil {
			results[i] = err
		}
		write.done <- results[i]
	}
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
