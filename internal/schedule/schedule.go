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
	// bytesAtOnce bounds the payloads of the jobs that are done together.
	bytesAtOnce = 8 << 20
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

// Job is due after Wait.
type Job struct {
	Name    string
	Wait    time.Duration
	Payload []byte
}

// Put adds or replaces jobs.
func (s *Schedule) Put(jobs ...Job) error {
	notes, first := make([]storage.Note, len(jobs)), int64(math.MaxInt64)
	for i, job := range jobs {
		due := time.Now().Add(job.Wait).UnixNano()
		notes[i] = storage.Note{Name: job.Name, Value: append(binary.BigEndian.AppendUint64(nil, uint64(due)), job.Payload...)}
		first = min(first, due)
	}
	defer s.expect(first)
	return s.notes.PutAll(notes...)
}

// Get returns a job's payload, and whether there is such a job.
func (s *Schedule) Get(name string) (payload []byte, ok bool, err error) {
	note, err := s.notes.Get(name)
	if len(note) < dueBytes {
		return nil, false, err
	}
	return note[dueBytes:], true, nil
}

// Delete removes those of the jobs that exist.
func (s *Schedule) Delete(names ...string) error { return s.notes.DeleteAll(names...) }

// Run calls do with the jobs that are due, about atOnce at a time, until ctx ends.
// Do should Put or Delete each; the others are tried again at the next scan if it fails.
func (s *Schedule) Run(ctx context.Context, atOnce int, do func(ctx context.Context, names []string) error) {
	for rest := time.Duration(0); task.Sleep(ctx, rest); {
		rest = minRest
		if time.Now().UnixNano() >= s.earliest.Load() {
			rest += min(maxRest, restFactor*s.scan(ctx, atOnce, do))
		}
	}
}

// scan returns the time it spent reading.
func (s *Schedule) scan(ctx context.Context, atOnce int, do func(context.Context, []string) error) time.Duration {
	s.earliest.Store(math.MaxInt64)
	start := time.Now()
	var working time.Duration
	var names []string
	bytes := 0
	work := func() {
		if began := time.Now(); len(names) > 0 && ctx.Err() == nil {
			s.retry(ctx, do(ctx, names))
			working, names, bytes = working+time.Since(began), nil, 0
		}
	}
	err := s.notes.Each(func(note []byte) bool {
		due := int64(binary.BigEndian.Uint64(note))
		if due > start.UnixNano() {
			s.expect(due)
		}
		return due <= start.UnixNano()
	}, func(page []storage.Note) bool {
		for _, job := range page {
			names, bytes = append(names, job.Name), bytes+len(job.Value)
		}
		if len(names) >= atOnce || bytes >= bytesAtOnce {
			work()
		}
		return ctx.Err() == nil
	})
	work()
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
