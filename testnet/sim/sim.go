// Package sim simulates swarms of up to 250,000 peers, one event after another, so
// that a seed always gives the same result.
//
// It is a second driver of the product's decisions: tables, lookups, quorums, rings,
// elections and repair are those of the pure packages. The network and the stores are
// models. docs/simulator.md says where the line runs.
package sim

import (
	"context"
	"slices"
	"time"
)

const (
	// ElectionTime is how long the rings get before the first operation.
	ElectionTime = 10 * time.Second
	// StageTime is what each stage's operations are spread over, but for that of faults.
	StageTime = 5 * time.Second
	// tellEvery is how many events pass between two looks at the context.
	tellEvery = 4096
)

// Progress is how far a run has got.
type Progress struct {
	Stage string
	Share float64 // of that stage, from 0 to 1
}

// run is the script that a swarm goes through, and what it measures.
type run struct {
	*swarm
	ctx      context.Context
	progress func(Progress)
	origins  []*peer       // those that joined by lookups; some may have crashed
	formed   time.Duration // when the first joins were over
	report   Report
	samples  []*samples
}

// Run simulates a swarm. It calls progress, unless that is nil, many times a second.
// It fails only for a Config that Check refuses, or when ctx ends.
func Run(ctx context.Context, config Config, progress func(Progress)) (Report, error) {
	if err := config.Check(); err != nil {
		return Report{}, err
	}
	r := &run{swarm: newSwarm(config), ctx: ctx, progress: progress}
	if err := r.found(); err != nil {
		return Report{}, err
	} else if err := r.play(); err != nil {
		return Report{}, err
	}
	return r.report, nil
}

func (r *run) play() error {
	fresh := func(int) (key, bool) { return key(r.workload.Uint64()), true }
	stored := func(i int) (key, bool) {
		if len(r.written) == 0 {
			return 0, false
		}
		return r.written[i%len(r.written)], true
	}
	for _, stage := range []func() error{
		r.grow, r.preload, r.elect,
		func() error { return r.operate(Lookups, lookUp, fresh, StageTime) },
		func() error { return r.operate(Writes, write, fresh, StageTime) },
		func() error { return r.operate(Reads, read, stored, StageTime) },
		func() error {
			r.measureCalm()
			r.strike()
			r.churn(r.elapsed + r.config.Time)
			return r.operate(ReadsInFaults, read, stored, r.config.Time)
		},
		func() error { return r.operate(ReadsAfter, read, stored, StageTime) },
	} {
		if err := stage(); err != nil {
			return err
		}
	}
	return r.measureEnd()
}

// elect starts every ring at once. Repair starts when most have a coordinator, or every
// member would first repair alone, unlike those of a swarm that has been running.
func (r *run) elect() error {
	r.formed = r.elapsed
	for _, p := range r.ready {
		p.served = 0
		p.serve()
	}
	r.after(ElectionTime/2, nil, func() {
		for _, p := range r.ready {
			p.startRepair()
		}
	})
	return r.pass("electing", ElectionTime)
}

// operate spreads a stage's operations evenly over a span, each from a peer drawn
// afresh, and waits for them to end. Those whose peer crashes are not counted.
func (r *run) operate(name string, op operation, keys func(i int) (key, bool), span time.Duration) error {
	taken, start := &samples{name: name}, r.elapsed
	r.samples = append(r.samples, taken)
	var next func(i int)
	next = func(i int) {
		if i+1 < r.config.Ops {
			r.after(start+time.Duration(float64(span)*float64(i+1)/float64(r.config.Ops))-r.elapsed, nil, func() { next(i + 1) })
		}
		k, ok := keys(i)
		if !ok {
			return
		}
		p, began := r.origin(), r.elapsed
		taken.started, p.waiting, r.waiting = taken.started+1, p.waiting+1, r.waiting+1
		op(p, k, &taken.requests, func(w *walk, ok bool) {
			p.waiting, r.waiting = p.waiting-1, r.waiting-1
			taken.add(w, ok, r.elapsed-began)
		})
	}
	next(0)
	return r.pass(name, span)
}

// origin draws a live peer, of those that joined by lookups if any is left.
func (r *run) origin() *peer {
	for len(r.origins) > 0 {
		i := r.workload.IntN(len(r.origins))
		if p := r.origins[i]; p.alive() {
			return p
		}
		r.origins = slices.Delete(r.origins, i, i+1)
	}
	return r.anyReady()
}

// pass lets a span of time go by, and then as much more as the operations need.
func (r *run) pass(stage string, span time.Duration) error {
	start, over := r.elapsed, false
	r.after(span, nil, func() { over = true })
	return r.until(stage, func() bool { return over && r.waiting == 0 }, func() float64 { return float64(r.elapsed-start) / float64(span) })
}

func (r *run) until(stage string, done func() bool, share func() float64) error {
	for events := 0; !done(); events++ {
		if events%tellEvery == 0 {
			if err := r.tell(stage, share()); err != nil {
				return err
			}
		}
		r.step()
	}
	return nil
}

// inBatches does work that takes no simulated time, with a look at the context now and then.
func inBatches[T any](r *run, stage string, items []T, work func(batch []T)) error {
	done := 0
	for batch := range slices.Chunk(items, tellEvery) {
		if err := r.tell(stage, float64(done)/float64(len(items))); err != nil {
			return err
		}
		work(batch)
		done += len(batch)
	}
	return nil
}

func (r *run) tell(stage string, share float64) error {
	if r.progress != nil {
		r.progress(Progress{stage, min(share, 1)})
	}
	return r.ctx.Err()
}
