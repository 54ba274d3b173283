// Package bench measures a swarm through a running peer's API, within bounds, and
// deletes what it wrote.
package bench

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/ringkad/ringkad/internal/api"
	"github.com/ringkad/ringkad/node"
)

// The limits keep a run from being a flood: the swarm is other people's too.
const (
	MaxCount       = 100_000
	MaxConcurrency = 256
	MaxTime        = 10 * time.Minute
	// MaxBytes bounds the values of one run. Each is stored 8 times.
	MaxBytes = 256 << 20

	// maxFailures in a row end a phase: the swarm is down, or full.
	maxFailures = 20
	// ttlMargin is on top of the time that a run may take. If it is killed, its
	// entries are gone by then.
	ttlMargin = 2 * time.Minute
)

// Config describes a run.
type Config struct {
	Count       int // of each operation
	Concurrency int
	Size        int           // of a value, in bytes
	Time        time.Duration // the most for each phase but the last
}

// Check returns an error if c is outside the limits.
func (c Config) Check() error {
	switch {
	case c.Count < 1 || c.Count > MaxCount:
		return fmt.Errorf("the count must be from 1 to %d, not %d", MaxCount, c.Count)
	case c.Concurrency < 1 || c.Concurrency > MaxConcurrency:
		return fmt.Errorf("the concurrency must be from 1 to %d, not %d", MaxConcurrency, c.Concurrency)
	case c.Size < 0 || c.Size > node.MaxValue:
		return fmt.Errorf("a value must be from 0 to %d bytes (64 KiB), not %d", node.MaxValue, c.Size)
	case c.Time <= 0 || c.Time > MaxTime:
		return fmt.Errorf("the time must be above zero and at most %v, not %v", MaxTime, c.Time)
	case int64(c.Count)*int64(c.Size) > MaxBytes:
		return fmt.Errorf("%d values of %d bytes are over the limit of 256 MiB for one run", c.Count, c.Size)
	}
	return nil
}

// Phase is how one operation went. Latencies are of those that succeeded.
type Phase struct {
	Operation string  `json:"operation"`
	Done      int     `json:"done"`
	Failed    int     `json:"failed"`
	PerSecond float64 `json:"per_second"`
	P50       float64 `json:"p50_ms"`
	P90       float64 `json:"p90_ms"`
	P99       float64 `json:"p99_ms"`
	Max       float64 `json:"max_ms"`
	Error     string  `json:"error,omitempty"` // of the first failure
}

// Report is the outcome of a run.
type Report struct {
	Phases []Phase `json:"phases"`
	// Left counts the entries that could not be deleted. They expire at Expires.
	Left    int       `json:"left"`
	Expires time.Time `json:"expires,omitzero"`
}

// Run times lookups of the closest peers and then, if the swarm holds entries,
// puts, gets and deletes. When ctx ends it still deletes what it wrote. Each
// phase is shown to progress as it ends.
func Run(ctx context.Context, client api.Client, config Config, progress func(Phase)) (Report, error) {
	client.Reuse = &http.Transport{MaxIdleConnsPerHost: config.Concurrency}
	defer client.Reuse.CloseIdleConnections()
	status, err := client.Ready(ctx)
	if err != nil {
		return Report{}, err
	}
	r := &run{Config: config, client: client, prefix: "bench/" + rand.Text() + "/", progress: progress, value: make([]byte, config.Size)}
	rand.Read(r.value)
	all := make([]int, config.Count)
	for i := range all {
		all[i] = i
	}
	if r.phase(ctx, "closest", all, config.Time, r.closest); status.Serving || status.Servers > 0 {
		tried, stored := r.phase(ctx, "put", all, config.Time, r.put)
		r.phase(ctx, "get", stored, config.Time, r.get)
		// A put that failed may still have taken effect.
		_, deleted := r.phase(context.WithoutCancel(ctx), "del", all[:tried], r.ttl(), r.delete)
		if r.report.Left = tried - len(deleted); r.report.Left > 0 {
			r.report.Expires = time.Now().Add(r.ttl()).UTC()
		}
	}
	return r.report, cmp.Or(ctx.Err(), r.failure)
}

type run struct {
	Config
	client   api.Client
	prefix   string
	value    []byte
	progress func(Phase)
	report   Report
	failure  error
}

// ttl spans the puts, the gets, and deletes that take twice as long as the puts.
func (r *run) ttl() time.Duration { return 4*r.Time + ttlMargin }

func (r *run) closest(ctx context.Context, p api.Params) error {
	_, err := r.client.Closest(ctx, p)
	return err
}

func (r *run) put(ctx context.Context, p api.Params) error {
	p.TTL = r.ttl()
	_, err := r.client.Put(ctx, p, r.value)
	return err
}

func (r *run) get(ctx context.Context, p api.Params) error {
	e, err := r.client.Get(ctx, p)
	if err == nil && !bytes.Equal(e.Value(), r.value) {
		return fmt.Errorf("%s came back with another value", p.Key)
	}
	return err
}

func (r *run) delete(ctx context.Context, p api.Params) error {
	if _, err := r.client.Delete(ctx, p); !errors.Is(err, node.ErrNotFound) {
		return err
	}
	return nil
}

// phase runs an operation on the numbered keys, in order, and returns how many it
// began and which succeeded. One that has begun is never cut short, so that a
// put cannot arrive after its delete.
func (r *run) phase(ctx context.Context, name string, keys []int, limit time.Duration, operation func(context.Context, api.Params) error) (tried int, succeeded []int) {
	var (
		mu      sync.Mutex
		took    []time.Duration
		first   error
		inARow  int
		workers sync.WaitGroup
	)
	start := time.Now()
	next := func() (key int, ok bool) {
		mu.Lock()
		defer mu.Unlock()
		if tried == len(keys) || inARow >= maxFailures || ctx.Err() != nil || time.Since(start) >= limit {
			return 0, false
		}
		tried++
		return keys[tried-1], true
	}
	for range r.Concurrency {
		workers.Go(func() {
			for key, ok := next(); ok; key, ok = next() {
				began := time.Now()
				err := operation(context.WithoutCancel(ctx), api.Params{Key: fmt.Sprint(r.prefix, key)})
				elapsed := time.Since(began)
				mu.Lock()
				if first, inARow = cmp.Or(first, err), inARow+1; err == nil {
					took, succeeded, inARow = append(took, elapsed), append(succeeded, key), 0
				}
				mu.Unlock()
			}
		})
	}
	if workers.Wait(); tried > 0 {
		r.record(summarise(name, took, tried, time.Since(start)), first)
	}
	return tried, succeeded
}

func (r *run) record(p Phase, failure error) {
	if failure != nil {
		p.Error = failure.Error()
		r.failure = cmp.Or(r.failure, fmt.Errorf("%s failed %d of %d times, first with: %s", p.Operation, p.Failed, p.Done+p.Failed, p.Error))
	}
	r.report.Phases = append(r.report.Phases, p)
	r.progress(p)
}

func summarise(name string, took []time.Duration, tried int, elapsed time.Duration) Phase {
	slices.Sort(took)
	percentile := func(p int) float64 {
		if len(took) == 0 {
			return 0
		}
		return float64(took[(len(took)*p+99)/100-1].Microseconds()) / 1000
	}
	return Phase{
		Operation: name, Done: len(took), Failed: tried - len(took), PerSecond: float64(len(took)) / elapsed.Seconds(),
		P50: percentile(50), P90: percentile(90), P99: percentile(99), Max: percentile(100),
	}
}
