// Package schedule keeps jobs that must be repeated, such as renewals, across
// restarts.
package schedule

import (
	"context"
	"encoding/binary"
	"log/slog"
	"math"
	"sync/atomic"
	"time"

	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/storage"
)

const (
	// jobsAtOnce keeps a backlog from flooding the swarm.
	jobsAtOnce = 8
	// Finding the due jobs reads them all, so a scan rests for minRest and for
	// restFactor times as long as it read, up to maxRest.
	minRest    = time.Minute
	restFactor = 200
	maxRest    = time.Hour

	dueBytes = 8
)

// Schedule is a set of named jobs, each with a payload and a time at which it
// is due. It is safe for concurrent use.
type Schedule struct {
	notes    storage.Notebook
	log      *slog.Logger
	earliest atomic.Int64 // Unix nanoseconds; no job is due before
}

// New returns the schedule that is kept in notes.
func New(notes storage.Notebook, log *slog.Logger) *Schedule {
	return &Schedule{notes: notes, log: log}
}

// Put adds or replaces a job, which is due after the given wait.
func (s *Schedule) Put(name string, wait time.Duration, payload []byte) error {
	due := time.Now().Add(wait)
	err := s.notes.Put(name, append(binary.BigEndian.AppendUint64(nil, uint64(due.UnixNano())), payload...))
	s.expect(due.UnixNano())
	return err
}

// Get returns a job's payload, and whether there is such a job.
func (s *Schedule) Get(name string) (payload []byte, ok bool, err error) {
	note, err := s.notes.Get(name)
	if len(note) < dueBytes {
		return nil, false, err
	}
	return note[dueBytes:], true, nil
}

// Delete removes a job, if there is one.
func (s *Schedule) Delete(name string) error { return s.notes.Delete(name) }

// Run calls do for every job that is due, until ctx ends. Do should Put or
// Delete its job; one that fails is tried again at the next scan.
func (s *Schedule) Run(ctx context.Context, do func(ctx context.Context, name string) error) {
	for rest := time.Duration(0); task.Sleep(ctx, rest); {
		rest = minRest
		if time.Now().UnixNano() >= s.earliest.Load() {
			rest += min(maxRest, restFactor*s.scan(ctx, do))
		}
	}
}

// scan returns the time it spent reading.
func (s *Schedule) scan(ctx context.Context, do func(context.Context, string) error) time.Duration {
	s.earliest.Store(math.MaxInt64)
	start := time.Now()
	var working time.Duration
	err := s.notes.Each(func(note []byte) bool {
		due := int64(binary.BigEndian.Uint64(note))
		if due > start.UnixNano() {
			s.expect(due)
		}
		return due <= start.UnixNano()
	}, func(page []storage.Note) bool {
		defer func(began time.Time) { working += time.Since(began) }(time.Now())
		task.Each(page, jobsAtOnce, func(job storage.Note) { s.retry(ctx, do(ctx, job.Name)) })
		return ctx.Err() == nil
	})
	s.retry(ctx, err)
	return time.Since(start) - working
}

func (s *Schedule) retry(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil && s.earliest.Swap(0) != 0 {
		s.log.Warn("renewal failed and will be tried again", "error", err)
	}
}

func (s *Schedule) expect(due int64) {
	for old := s.earliest.Load(); due < old && !s.earliest.CompareAndSwap(old, due); {
		old = s.earliest.Load()
	}
}
