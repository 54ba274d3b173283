package task

import (
	"context"
	"errors"
	"sync"
)

// ErrBusy means that too many callers already wait for the same key.
var ErrBusy = errors.New("too many requests are waiting")

// Limiter lets a bounded number of callers hold each key at once, and a
// bounded number wait for it. It is safe for concurrent use.
type Limiter[K comparable] struct {
	holders, waiters int

	mu    sync.Mutex
	keys  map[K]*turns // only those in use
	spare []*turns
}

// maxSpareTurns saves a lookup's requests their allocations.
const maxSpareTurns = 32

type turns struct {
	places  chan struct{}
	callers int
}

// NewLimiter returns a limiter with the given bounds for each key.
func NewLimiter[K comparable](holders, waiters int) *Limiter[K] {
	return &Limiter[K]{holders: holders, waiters: waiters, keys: map[K]*turns{}}
}

func (l *Limiter[K]) fresh() (t *turns) {
	if len(l.spare) == 0 {
		return &turns{places: make(chan struct{}, l.holders)}
	}
	t, l.spare = l.spare[len(l.spare)-1], l.spare[:len(l.spare)-1]
	return t
}

// Do runs f when key has room.
func (l *Limiter[K]) Do(ctx context.Context, key K, f func() error) error {
	return l.DoAll(ctx, []K{key}, f)
}

// DoAll runs f once it holds all of some distinct keys. Callers that put theirs in
// the same order cannot wait for each other.
func (l *Limiter[K]) DoAll(ctx context.Context, keys []K, f func() error) error {
	var room [1]*turns
	held := room[:0]
	defer func() {
		for i, t := range held {
			<-t.places
			l.leave(keys[i], t)
		}
	}()
	for _, key := range keys {
		t, err := l.take(ctx, key)
		if err != nil {
			l.leave(key, t)
			return err
		}
		held = append(held, t)
	}
	return f()
}

func (l *Limiter[K]) take(ctx context.Context, key K) (*turns, error) {
	l.mu.Lock()
	t := l.keys[key]
	if t == nil {
		t = l.fresh()
		l.keys[key] = t
	}
	t.callers++
	busy := t.callers > l.holders+l.waiters
	l.mu.Unlock()
	if busy {
		return t, ErrBusy
	} else if ctx.Err() != nil {
		return t, context.Cause(ctx)
	}
	select {
	case t.places <- struct{}{}: // the usual case, without the cost of waiting on two channels
	default:
		select {
		case t.places <- struct{}{}:
		case <-ctx.Done():
			return t, context.Cause(ctx)
		}
	}
	return t, nil
}

func (l *Limiter[K]) leave(key K, t *turns) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if t.callers--; t.callers == 0 {
		delete(l.keys, key)
		if len(l.spare) < maxSpareTurns {
			l.spare = append(l.spare, t)
		}
	}
}
