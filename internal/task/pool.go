package task

import (
	"context"
	"sync/atomic"
	"time"
)

// poolIdle is how long a goroutine with nothing to do stays, give or take as much.
const poolIdle = time.Second

// Pool runs short jobs on a group's goroutines, and uses each again: growing a
// fresh stack costs as much as answering a request. It is safe for concurrent use.
type Pool struct {
	group   *Group
	limit   int64
	workers atomic.Int64
	idle    chan func(context.Context)
}

// NewPool returns a pool that runs at most limit jobs at once.
func NewPool(group *Group, limit int) *Pool {
	return &Pool{group: group, limit: int64(limit), idle: make(chan func(context.Context))}
}

// Go starts job, unless the pool is full or its group closed, and reports which.
func (p *Pool) Go(job func(context.Context)) bool {
	select {
	case p.idle <- job:
		return true
	default:
	}
	if p.workers.Add(1) <= p.limit && p.group.Go(func(ctx context.Context) { p.work(ctx, job) }) {
		return true
	}
	p.workers.Add(-1)
	return false
}

func (p *Pool) work(ctx context.Context, job func(context.Context)) {
	defer p.workers.Add(-1)
	job(ctx)
	ticker := time.NewTicker(poolIdle)
	defer ticker.Stop()
	for worked := true; ; {
		select {
		case job := <-p.idle:
			job(ctx)
			worked = true
		case <-ticker.C:
			if !worked {
				return
			}
			worked = false
		case <-ctx.Done():
			return
		}
	}
}
