package node

import (
	"errors"
	"fmt"

	"github.com/libp2p/go-libp2p/core/routing"

	"github.com/ringkad/ringkad/internal/kad"
	"github.com/ringkad/ringkad/internal/overlay"
	"github.com/ringkad/ringkad/internal/replica"
	"github.com/ringkad/ringkad/internal/task"
)

// The causes of failure that a caller may want to tell apart with errors.Is.
// Package storage has those of a data folder.
var (
	// ErrNotFound means that the responsible peers answered, and there is none.
	// It is routing.ErrNotFound.
	ErrNotFound = routing.ErrNotFound
	// ErrInvalid means that an argument is wrong. Nothing was sent.
	ErrInvalid = errors.New("invalid input")
	// ErrCutOff means that the node reaches too few of the servers it expects.
	// It refuses writes, and cannot say that something does not exist.
	ErrCutOff = overlay.ErrCutOff
	// ErrNoServers means that the swarm has no ringkad server to hold entries.
	ErrNoServers = replica.ErrNoServers
	// ErrUncertain marks a failed write that may still take effect.
	ErrUncertain = replica.ErrUncertain
	// ErrRegressed means that the holders have only an older version than one
	// which this node has already written or returned.
	ErrRegressed = replica.ErrRegressed
	// ErrNotStored means that no server confirmed a PutValue or Provide.
	ErrNotStored = kad.ErrNotStored
	// ErrClosed means that the node was closed.
	ErrClosed = task.ErrClosed
)

// invalidError is ErrInvalid with its cause's own words.
type invalidError struct{ error }

func (e invalidError) Unwrap() []error { return []error{ErrInvalid, e.error} }

func invalid(err error) error {
	if err == nil {
		return nil
	}
	return invalidError{err}
}

// ConflictError is what Lookup returns when publishers disagree.
type ConflictError struct {
	Entries []Entry
}

func (e *ConflictError) Error() string {
	return fmt.Sprintf("%d publishers have written this key, with different values", len(e.Entries))
}
