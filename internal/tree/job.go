package tree

import (
	"context"
	"sync"

	"github.com/ringkad/ringkad/protocol"
)

// job is one errand on one node. However often and for whatever depth it is asked
// for, it is carried out once and each branch is handed over once. It is safe for
// concurrent use.
type job struct {
	errand *protocol.SignedErrand
	ctx    context.Context // ends with the job's life
	begun  chan struct{}   // closed once own and parts are set

	own protocol.Tally

	mu    sync.Mutex // guards what is in the parts
	parts []*part
}

// part is the state of one branch of a job.
type part struct {
	branch
	claimed bool
	tally   protocol.Tally
	done    chan struct{}
}

// begin is called once, by whoever opened the job.
func (j *job) begin(own protocol.Tally, branches []branch) {
	j.own = own
	for _, b := range branches {
		j.parts = append(j.parts, &part{branch: b, tally: protocol.Tally{Missed: b.wanted.Share()}, done: make(chan struct{})})
	}
	close(j.begun)
}

// below returns the parts that lie among those who share depth bits with this node.
func (j *job) below(depth int) []*part {
	<-j.begun
	for i, p := range j.parts {
		if p.region.Len() > depth || depth == 0 {
			return j.parts[i:]
		}
	}
	return nil
}

// claim reports whether the caller is the one to see to p, and to close its done.
func (j *job) claim(p *part) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	first := !p.claimed
	p.claimed = true
	return first
}

func (j *job) update(p *part, tally protocol.Tally) {
	j.mu.Lock()
	defer j.mu.Unlock()
	p.tally = tally
}

// wait returns when the parts below depth are done, or ctx ends.
func (j *job) wait(ctx context.Context, depth int) {
	for _, p := range j.below(depth) {
		select {
		case <-p.done:
		case <-ctx.Done():
		}
	}
}

// tally returns what is known below depth, and whether that is final.
func (j *job) tally(depth int) (sum protocol.Tally, done bool) {
	parts := j.below(depth)
	j.mu.Lock()
	defer j.mu.Unlock()
	sum, done = j.own, true
	for _, p := range parts {
		select {
		case <-p.done:
		default:
			done = false
		}
		sum = sum.Plus(p.tally, j.errand.Limit)
	}
	return sum, done
}
