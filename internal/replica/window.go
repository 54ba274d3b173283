package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/ledger"
	"github.com/ringkad/ringkad/internal/lookup"
	"github.com/ringkad/ringkad/internal/overlay"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/protocol"
)

const (
	// MaxIDs is how many operations of one window may have an ID.
	MaxIDs = 512
	// windowBytes is how much a window reads before it leaves the rest to the next.
	windowBytes = 16 << 20
	recordBytes = 256
	// jobsAtOnce is for the jobs that need requests of their own.
	jobsAtOnce = 64
)

// Apply carries out a window of operations as if one by one, under signer's key or
// the node's own. A write is signed as the successor of whatever its publisher has
// there, and stored on a majority of the holders. If the values that it reads are
// large, Apply stops early, and returns results only for the operations before.
func (r *Replicas) Apply(ctx context.Context, signer crypto.PrivKey, ops []Op) []Result {
	publisher, err := r.Overlay.Self, error(nil)
	if signer != nil {
		publisher, err = peer.IDFromPrivateKey(signer)
	}
	results, steps := make([]Result, len(ops)), make([]step, len(ops))
	var jobs []*job
	bySubkey := make(map[[2]string]*job, len(ops))
	for i, op := range ops {
		j := bySubkey[[2]string{op.Key, op.Subkey}]
		if j == nil {
			j = &job{Ledger: ledger.Ledger{Key: op.Key, Subkey: op.Subkey, Publisher: publisher}, first: i, signer: signer, err: err}
			bySubkey[[2]string{op.Key, op.Subkey}], jobs = j, append(jobs, j)
		}
		if op.Verb != ledger.Get && j.address == "" {
			j.address = protocol.SubkeyAddress(op.Key, op.Subkey).By(publisher)
		}
		steps[i] = step{op.Op, i, &results[i]}
		j.ops = append(j.ops, &steps[i])
	}
	return results[:min(r.perform(ctx, jobs), len(ops))]
}

// perform is the one path of reads, writes and renewals. It returns the place in
// the window before which it has done everything, and after which nothing.
func (r *Replicas) perform(ctx context.Context, jobs []*job) (end int) {
	var written []protocol.Address
	for _, j := range jobs {
		if j.address != "" {
			written = append(written, j.address)
		}
	}
	slices.Sort(written)
	if err := r.writing.DoAll(ctx, written, func() error {
		if len(jobs) >= overlay.DealFrom {
			if err := r.windows.Acquire(ctx, 1); err != nil {
				return err
			}
			defer r.windows.Release(1)
		}
		jobs, end = trim(jobs, r.readAll(ctx, jobs))
		r.writeAll(ctx, jobs)
		r.report(jobs)
		return nil
	}); err != nil {
		for _, j := range jobs {
			j.err = err
		}
		r.report(jobs)
		return math.MaxInt
	}
	return end
}

func healthy(jobs []*job) []*job {
	return slices.DeleteFunc(slices.Clone(jobs), func(j *job) bool { return j.err != nil })
}

// trim ends a window before the first operation that has not been read for, or whose
// result would not fit.
func trim(jobs []*job, read int) (kept []*job, end int) {
	if end = math.MaxInt; read < len(jobs) {
		end = jobs[read].first
	}
	for _, j := range jobs[:read] {
		// Each get has its own list of the subkey's publishers.
		fitting := max(1, windowBytes/recordBytes/read/max(1, len(j.Records)))
		if len(j.ops) > fitting && len(j.Records) > R {
			end = min(end, j.ops[fitting].index)
		}
		if len(j.deferred) > 0 {
			end = min(end, j.deferred[0].index)
		}
	}
	for _, j := range jobs[:read] {
		if j.ops = slices.DeleteFunc(j.ops, func(s *step) bool { return s.index >= end }); j.first < end {
			kept = append(kept, j)
		}
	}
	return kept, end
}

// readAll returns how many of the jobs it has read for.
func (r *Replicas) readAll(ctx context.Context, jobs []*job) int {
	task.Each(jobs, runtime.GOMAXPROCS(0), func(j *job) {
		if j.err == nil {
			j.err = r.prepare(j)
		}
	})
	if len(jobs) >= overlay.DealFrom {
		r.readBundled(ctx, healthy(jobs))
	}
	var bytes atomic.Int64
	var cutOff overlay.CutOffLatch
	return task.While(jobs, jobsAtOnce, func(j *job) bool {
		if known := cutOff.Err(); known != nil && j.found == nil {
			j.cutOff, j.found = known, r.readOwn(ctx, j)
		}
		if j.err == nil {
			j.err = r.readNarrowing(ctx, j)
		}
		cutOff.Note(j.cutOff)
		for _, record := range j.Records {
			bytes.Add(int64(len(record.Value) + recordBytes))
		}
		return bytes.Load() < windowBytes
	})
}

// readOwn returns what the node itself holds for a job.
func (r *Replicas) readOwn(ctx context.Context, j *job) *findings {
	f := r.newFindings(j.call, j.floor)
	if self := r.server(); self != nil {
		f.absorb(&lookup.Candidate{Contact: self}, r.answer(ctx, r.own(), protocol.Request{Call: j.call}))
	}
	return f
}

// readNarrowing keeps other publishers from failing an operation that does not need them.
func (r *Replicas) readNarrowing(ctx context.Context, j *job) error {
	err := r.read(ctx, j)
	if n := j.alike(); err != nil && ctx.Err() == nil && j.cutOff == nil && n < len(j.ops) {
		j.ops, j.deferred, j.found = j.ops[:n], j.ops[n:], nil
		j.plan()
		j.floor = r.memory.recall(j.call, r.Store.Now())
		return r.read(ctx, j)
	}
	return err
}

// prepare loads what the node itself knows of a job's subkey.
func (r *Replicas) prepare(j *job) (err error) {
	if j.address != "" {
		// What we wrote ourselves counts even if its holders are gone.
		if j.renewal, err = r.renewal(j.address); err != nil {
			return err
		} else if j.renewal != nil {
			j.Own = ledger.Records{ledger.RecordOf(j.renewal.entry)}
		}
	}
	if j.renews {
		if j.renewal == nil {
			return errNotRenewed
		}
		j.Key, j.Subkey, j.Publisher, j.signer = j.renewal.entry.Key, j.renewal.entry.Subkey, j.renewal.entry.Publisher, j.renewal.signer
	}
	j.plan()
	j.floor = r.memory.recall(j.call, r.Store.Now())
	if j.has(ledger.Add) || j.has(ledger.Delete) {
		return r.shares.load(j)
	}
	return nil
}

// read fills in a job's records, by a walk unless a bundle has brought them.
func (r *Replicas) read(ctx context.Context, j *job) error {
	if j.found != nil {
		return r.load(ctx, j, j.found)
	}
	return r.operate(ctx, func() (tail func(context.Context), err error) {
		rd, err := r.gather(ctx, j.call, j.floor, func(rd *reading) bool { return j.satisfied(rd.findings, rd.HeardOut(), r.Store.Now()) })
		if errors.Is(err, overlay.ErrCutOff) {
			j.cutOff = err
		} else if err != nil {
			return nil, err
		}
		if err = r.load(ctx, j, rd.findings); err != nil {
			err = cmp.Or(j.cutOff, err)
		}
		if j.address != "" {
			j.seeds = rd.seeds()
			return nil, err
		} else if rd.Holding() && rd.agreed() {
			return nil, err // the others are left to the ring's rounds
		}
		return rd.repair, err
	})
}

func (r *Replicas) load(ctx context.Context, j *job, f *findings) error {
	if !j.call.NoValues {
		if err := f.complete(ctx, r.isLive); err != nil {
			return err
		}
	}
	if j.renews {
		j.newest = f.newest[j.renewal.entry.Slot()]
	}
	if j.Records, j.found = j.known(f), nil; !j.call.NoValues {
		r.memory.remember(r.Store.Now(), j.Records...)
	}
	return nil
}

func (r *Replicas) isLive(e *protocol.Entry) bool { return e.Live(r.Store.Now()) }

func (r *Replicas) writeAll(ctx context.Context, jobs []*job) {
	task.Each(healthy(jobs), runtime.GOMAXPROCS(0), func(j *job) {
		for _, draft := range j.decide(r.Store.Now()) {
			e, err := protocol.Sign(r.Swarm, cmp.Or(j.signer, r.Key), draft.Header, draft.Value)
			j.parcels, j.err = append(j.parcels, &parcel{job: j, entry: e}), cmp.Or(j.err, err, r.allow(j.Publisher))
		}
	})
	r.shares.noteAhead(healthy(jobs))
	var parcels []*parcel
	for _, j := range healthy(jobs) {
		parcels = append(parcels, j.parcels...)
	}
	if len(parcels) >= overlay.DealFrom {
		r.writeBundled(ctx, parcels)
	}
	var cutOff overlay.CutOffLatch
	task.Each(parcels, jobsAtOnce, func(p *parcel) {
		if !p.stored {
			p.err = r.write(ctx, p, &cutOff)
		}
		if p.stored {
			r.memory.remember(r.Store.Now(), ledger.RecordOf(p.entry))
		}
	})
	if err := r.scheduleRenewals(jobs); err != nil {
		for _, p := range parcels {
			p.err = cmp.Or(p.err, fmt.Errorf("the entry is on %d holders, but this peer could not note whether to renew it: %w", p.copies, err))
		}
	}
}

func (r *Replicas) report(jobs []*job) {
	for _, j := range jobs {
		j.report()
	}
	r.shares.nameFailures(jobs)
}

// operate runs one walk within the bound on them. The tail that it returns, if
// any, goes on in the background and keeps its place until it ends.
func (r *Replicas) operate(ctx context.Context, operation func() (tail func(context.Context), err error)) error {
	if err := r.operations.Acquire(ctx, 1); err != nil {
		return err
	}
	tail, err := operation()
	if tail == nil || !r.tasks.Go(func(ctx context.Context) {
		defer r.operations.Release(1)
		tail(ctx)
	}) {
		r.operations.Release(1)
	}
	return err
}
