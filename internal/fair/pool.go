package fair

import (
	"context"
	"slices"
	"sync"
	"time"
)

// Pool is Shares for which callers can wait. What comes free goes round the waiting
// parties, however many callers each has. Its user must bound the callers. It is
// safe for concurrent use.
type Pool struct {
	mu      sync.Mutex
	shares  *Shares
	waiting map[Party][]*claim // oldest first
	round   []Party            // of those that wait; the next to be served is first
}

type claim struct {
	n       int
	granted chan struct{}
}

// NewPool returns a pool of which nothing is taken.
func NewPool(capacity int) *Pool {
	return &Pool{shares: NewShares(capacity), waiting: map[Party][]*claim{}}
}

// Take gives p n more if it can have them at once, and reports which.
func (l *Pool) Take(p Party, n int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.take(p, n)
}

// HasRoom reports whether p could take n more just now.
func (l *Pool) HasRoom(p Party, n int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.shares.admits(p, n)
}

// take lets no caller pass one of its own party, so small claims starve no large one.
func (l *Pool) take(p Party, n int) bool { return len(l.waiting[p]) == 0 && l.shares.Take(p, n) }

// Await is Take with some patience.
func (l *Pool) Await(ctx context.Context, p Party, n int, patience time.Duration) bool {
	l.mu.Lock()
	if taken := l.take(p, n); taken || patience <= 0 {
		l.mu.Unlock()
		return taken
	}
	c := &claim{n, make(chan struct{})}
	if l.waiting[p] = append(l.waiting[p], c); len(l.waiting[p]) == 1 {
		l.round = append(l.round, p)
	}
	l.mu.Unlock()
	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case <-c.granted:
		return true
	case <-timer.C:
	case <-ctx.Done():
	}
	return !l.withdraw(p, c)
}

// withdraw reports false if the claim has just been granted.
func (l *Pool) withdraw(p Party, c *claim) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.Index(l.waiting[p], c)
	if i < 0 {
		return false
	}
	if l.waiting[p] = slices.Delete(l.waiting[p], i, i+1); len(l.waiting[p]) == 0 {
		delete(l.waiting, p)
		l.round = slices.DeleteFunc(l.round, func(q Party) bool { return q == p })
	}
	l.grant()
	return true
}

// Return undoes Take and Await.
func (l *Pool) Return(p Party, n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.shares.Return(p, n)
	l.grant()
}

// grant sends each party that it serves to the back of the round.
func (l *Pool) grant() {
	for i := 0; i < len(l.round); {
		p := l.round[i]
		claims := l.waiting[p]
		if !l.shares.Take(p, claims[0].n) {
			i++
			continue
		}
		close(claims[0].granted)
		if l.round = slices.Delete(l.round, i, i+1); len(claims) == 1 {
			delete(l.waiting, p)
		} else {
			l.waiting[p], l.round = claims[1:], append(l.round, p)
		}
	}
}
