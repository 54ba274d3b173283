package share

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/ringkad/ringkad/internal/download"
	"github.com/ringkad/ringkad/internal/swap"
	"github.com/ringkad/ringkad/internal/unixfs"
	"github.com/ringkad/ringkad/node"
)

// Beside these, calls return the errors of package node. With node.ErrNotFound
// nobody provides the content, or it has nothing at the path.
var (
	// ErrRefused means that content is malformed, unsafe or past a limit.
	ErrRefused = unixfs.ErrRefused
	// ErrExists means that something is at the path of a fetch. It is also node.ErrInvalid.
	ErrExists = download.ErrExists
	// ErrRelayLimit is the reason, in a ProvidersError, for a provider to which only
	// a relay led, when that relay has ended the connection.
	ErrRelayLimit = swap.ErrRelayLimit
)

// ProvidersError says that providers were found, and why each could not serve.
type ProvidersError = swap.ProvidersError

// markedError is also another error, but has only its own words.
type markedError struct {
	error
	also error
}

func (e markedError) Unwrap() []error { return []error{e.error, e.also} }

func invalid(err error) error { return markedError{err, node.ErrInvalid} }

func checkRate(rate int64) error {
	if rate != 0 && rate < MinRate {
		return invalid(fmt.Errorf("a rate of %d bytes a second is under the least, %d (32 KiB)", rate, MinRate))
	}
	return nil
}

// explain marks the errors of the packages below as package node does its own.
func explain(err error) error {
	failure, isPath := err.(*fs.PathError) //nolint:errorlint // only one that nothing has put into words yet
	switch {
	case errors.Is(err, unixfs.ErrUnshareable), errors.Is(err, ErrExists), errors.Is(err, download.ErrNotAFile):
		return invalid(err)
	case errors.As(err, new(*download.MissingError)):
		return markedError{err, node.ErrNotFound}
	case isPath:
		return fmt.Errorf("cannot %s %q: %w", failure.Op, failure.Path, failure.Err)
	}
	return err
}
