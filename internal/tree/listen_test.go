package tree

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/ringkad/ringkad/protocol"
)

func servingTree(t *testing.T) *Tree {
	tree := New(Config{Serving: new(atomic.Bool)})
	tree.Serving.Store(true)
	t.Cleanup(tree.Close)
	return tree
}

func TestASlowListenerIsToldWhatItMissed(t *testing.T) {
	for _, over := range []int{0, 1, 7} {
		tree := servingTree(t)
		messages, err := tree.Listen(t.Context(), "t")
		if err != nil {
			t.Fatal(err)
		}
		for i := range MaxQueued + over {
			tree.listeners.deliver(&protocol.SignedErrand{Errand: protocol.Errand{Topic: "t", Message: []byte{byte(i)}}})
		}
		next, missed := over, over
		for m, err := range messages {
			if err != nil || m.Data[0] != byte(next) || m.Missed != missed {
				t.Fatalf("got %+v, %v; want message %d after %d missed", m, err, next, missed)
			}
			if next, missed = next+1, 0; next == MaxQueued+over {
				break
			}
		}
		if len(tree.listeners.all) > 0 {
			t.Error("the subscription outlived its loop")
		}
	}
}

func TestListenersAreBounded(t *testing.T) {
	tree := servingTree(t)
	for i := range MaxListeners + 1 {
		if _, err := tree.Listen(t.Context(), "t"); (err == nil) != (i < MaxListeners) {
			t.Fatalf("listener %d: %v", i, err)
		}
	}
}

func TestListeningEndsWithItsCause(t *testing.T) {
	for _, want := range []error{context.Canceled, ErrNotServing} {
		tree := servingTree(t)
		ctx, cancel := context.WithCancel(t.Context())
		messages, got := tree.Listen(ctx, "t")
		if errors.Is(want, ErrNotServing) {
			tree.Leave()
		}
		cancel()
		for _, err := range messages {
			got = err
		}
		if !errors.Is(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}
