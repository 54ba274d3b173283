package task

import (
	"context"
	"sync"
	"time"
)

// poolIdle is how often the goroutines that have nothing to do are let go.
const poolIdle = 2 * time.Second

// Pool runs short jobs on a group's goroutines, and uses each again: growing a
// fresh stack costs as much as answering a request. It is safe for concurrent use.
type Pool struct {
	group *Group
	limit int
	idle  chan func(context.Context) // nil ends a worker

	mu      sync.Mutex
	workers int
	empty   chan struct{} // closed when the last worker ends
}

// NewPool returns a pool that runs at most limit jobs at once.
func NewPool(group *Group, limit int) *Pool {
	return &Pool{group: group, limit: limit, idle: make(chan func(context.Context))}
}

// Go starts job, unless the pool is full or its group closed, and reports which.
func (p *Pool) Go(job func(context.Context)) bool {
	if p.offer(job) {
		return true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.workers == p.limit || !p.group.Go(func(ctx context.Context) { p.work(ctx, job) }) {
		return false
	}
	if p.workers++; p.workers == 1 {
		p.empty = make(chan struct{})
		p.group.running.Add(1) // even if it has closed just now: the worker keeps Close waiting
		go p.retire(p.empty)
	}
	return true
}

// work waits on one channel alone, which is much cheaper than a select.
func (p *Pool) work(ctx context.Context, job func(context.Context)) {
	for ; job != nil; job = <-p.idle {
		job(ctx)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.workers--; p.workers == 0 {
		close(p.empty)
	}
}

// retire ends the idle workers now and then, and all when the group closes.
func (p *Pool) retire(empty <-chan struct{}) {
	defer p.group.Leave()
	ticker := time.NewTicker(poolIdle)
	defer ticker.Stop()
	var closing chan func(context.Context)
	for closed := p.group.ctx.Done(); ; {
		select {
		case <-ticker.C:
			for p.offer(nil) {
			}
		case <-closed:
			closing, closed = p.idle, nil
		case closing <- nil:
		case <-empty:
			return
		}
	}
}

func (p *Pool) offer(job func(context.Context)) bool {
	select {
	case p.idle <- job:
		return true
	default:
		return false
	}
}
