package overlay

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/ringkad/ringkad/kbucket"
)

// ErrCutOff means that too few of the servers that a node expects can be
// reached for it to speak for the swarm.
var ErrCutOff = errors.New("cut off from the swarm")

// CutOffLatch lets the jobs of one batch share the news of being cut off, which
// would take each of them seconds to find out. The zero value has none, and it is
// safe for concurrent use.
type CutOffLatch struct{ err atomic.Pointer[error] }

// Note keeps err if it is ErrCutOff.
func (l *CutOffLatch) Note(err error) {
	if errors.Is(err, ErrCutOff) {
		l.err.Store(new(err))
	}
}

// Err returns what was kept, or nil.
func (l *CutOffLatch) Err() error {
	if err := l.err.Load(); err != nil {
		return *err
	}
	return nil
}

// Expects reports whether the node was given or has ever known a server that
// did not leave in good order.
func (o *Overlay) Expects() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.roster.seen) > 0
}

// Expected returns those of the servers that the node expects which are alive.
func (o *Overlay) Expected() (alive []*kbucket.Contact) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for id := range o.roster.seen {
		position := kbucket.PositionOf(string(id))
		if s := o.table.Standing(&position); s.Proven && !s.Suspect {
			alive = append(alive, s.Contact)
		}
	}
	return alive
}

// Shortfall returns ErrCutOff if this many other servers, and the node itself if
// it serves, are fewer than half of those expected.
func (o *Overlay) Shortfall(others int, serving bool) error {
	found := others
	if serving {
		found++
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if expected := o.roster.expected(serving, time.Now()); 2*found < expected {
		return fmt.Errorf("%w: it found %d of the %d servers that it expects", ErrCutOff, found, expected)
	}
	return nil
}

// SetCutOff records the latest verdict, and reports whether it is a change.
func (o *Overlay) SetCutOff(cutOff bool) (changed bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	changed = o.roster.cutOff != cutOff
	o.roster.setCutOff(cutOff, time.Now())
	return changed
}

// CutOff returns the latest verdict.
func (o *Overlay) CutOff() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.roster.cutOff
}
