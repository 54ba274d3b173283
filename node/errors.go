package node

import (
	"errors"
	"fmt"
	"slices"

	"github.com/libp2p/go-libp2p/core/routing"

	"github.com/ringkad/ringkad/internal/kad"
	"github.com/ringkad/ringkad/internal/ledger"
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
	ErrRegressed = ledger.ErrRegressed
	// ErrOverflow means that a count, or a counter's total, does not fit an int64.
	ErrOverflow = ledger.ErrOverflow
	// ErrMixed means that a key has both values and counts, or would after a write.
	ErrMixed = ledger.ErrMixed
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
	if e.Unwrap() != nil {
		return "this key has both values and counts"
	}
	return fmt.Sprintf("%d publishers have written this key, with different values", len(e.Entries))
}

// Unwrap returns ErrMixed if some of the entries are counts.
func (e *ConflictError) Unwrap() error {
	if slices.ContainsFunc(e.Entries, func(e Entry) bool { return e.Counter }) {
		return ErrMixed
	}
	return nil
}

// AddError is an Add that has failed, and may or may not have counted.
type AddError struct {
	// ID makes a retry on the same node count once.
	ID  string
	Err error
}

func (e *AddError) Error() string { return e.Err.Error() }

// Unwrap returns the cause.
func (e *AddError) Unwrap() error { return e.Err }
