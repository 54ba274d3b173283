package tree

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/protocol"
)

const (
	// MaxQueued is how many messages wait for a listener. One more pushes out the oldest.
	MaxQueued = 256
	// MaxListeners bounds a node's subscriptions.
	MaxListeners = 1024
)

// Message is a broadcast as a listener gets it.
type Message struct {
	Topic  string
	Data   []byte
	Origin peer.ID
	Prefix string
	Sent   time.Time
	Missed int
}

// listeners are a node's subscriptions. The zero value has none, and it is safe
// for concurrent use.
type listeners struct {
	mu  sync.Mutex // guards each listener's queue too
	all []*listener
}

type listener struct {
	topic   string
	cancel  context.CancelCauseFunc
	arrived task.Signal
	queue   []*protocol.SignedErrand
	missed  int // just before the queue
}

// Listen subscribes to a valid topic until ctx ends, or a loop over the messages does.
func (t *Tree) Listen(ctx context.Context, topic string) (iter.Seq2[Message, error], error) {
	subscribed, cancel := context.WithCancelCause(ctx)
	l := &listener{topic: topic, cancel: cancel, arrived: task.NewSignal()}
	// The checks come second, so that Leave and Close either end l or are seen.
	err := t.listeners.add(l)
	if stopped := t.interrupted(ctx); stopped != nil {
		err = stopped
	} else if !t.Serving.Load() {
		err = ErrNotServing
	}
	context.AfterFunc(subscribed, func() { t.listeners.remove(l) })
	if err != nil {
		cancel(err)
		return nil, err
	}
	return func(yield func(Message, error) bool) {
		defer t.listeners.remove(l)
		defer cancel(nil)
		for subscribed.Err() == nil {
			if m, ok := t.listeners.pop(l); !ok {
				select {
				case <-l.arrived:
				case <-subscribed.Done():
				}
			} else if !yield(m, nil) {
				return
			}
		}
		yield(Message{}, context.Cause(subscribed))
	}, nil
}

func (s *listeners) add(l *listener) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.all) == MaxListeners {
		return fmt.Errorf("the node has %d listeners, which is the limit; end one first", MaxListeners)
	}
	s.all = append(s.all, l)
	return nil
}

func (s *listeners) remove(l *listener) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all = slices.DeleteFunc(s.all, func(other *listener) bool { return other == l })
}

func (s *listeners) end(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.all {
		l.cancel(cause)
	}
}

// deliver never waits for a listener.
func (s *listeners) deliver(e *protocol.SignedErrand) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.all {
		if l.topic != e.Topic {
			continue
		}
		if len(l.queue) == MaxQueued {
			l.queue = slices.Delete(l.queue, 0, 1)
			l.missed++
		}
		l.queue = append(l.queue, e)
		l.arrived.Raise()
	}
}

func (s *listeners) pop(l *listener) (Message, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(l.queue) == 0 {
		return Message{}, false
	}
	e, missed := l.queue[0], l.missed
	l.queue, l.missed = slices.Delete(l.queue, 0, 1), 0
	return Message{e.Topic, append([]byte{}, e.Message...), e.Origin, e.Scope.String(), e.Sent, missed}, true
}
