package replica

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/ledger"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// Op is an operation, and the subkey that it is for.
type Op struct {
	Key, Subkey string
	ledger.Op
}

// Result is how an Op went.
type Result struct {
	ledger.Outcome
	// Copies counts the holders that have a write on disk, of Holders that should.
	Copies, Holders int
	// Stale says that the node is cut off.
	Stale bool
	// RetryID is set for an Add that failed, and may succeed under this ID.
	RetryID string
}

// job is all that one window does to one subkey: a read, its decisions, and the
// writes that they leave. One goroutine at a time works on it.
type job struct {
	ledger.Ledger
	ops     []*step
	first   int              // the place of the job in its window: that of its first operation
	signer  crypto.PrivKey   // nil is the node's own key
	address protocol.Address // of the publisher's entries; empty if the job only reads
	renews  bool             // it is a renewal, with no ops

	call     protocol.Read
	floor    ledger.Records     // what the node remembers there
	renewal  *renewal           // what the node renews there
	found    *findings          // of a bundled read that needs no walk
	newest   *protocol.Entry    // what a renewal found in its place
	seeds    []*kbucket.Contact // whom its walk found
	cutOff   error
	deferred []*step // operations that must wait for the next window

	parcels []*parcel
	// notedAhead says that the writer's share is in the node's own notes.
	notedAhead bool
	err        error // of the read, or of a write
}

// step is an operation, its place in the window, and its result.
type step struct {
	ledger.Op
	index  int
	result *Result
}

// parcel is a signed entry on its way.
type parcel struct {
	job             *job
	entry           *protocol.Entry
	copies, holders int
	stored          bool // on a majority
	sent            bool // in bundles, of which some holder may have stored it
	err             error
}

func (j *job) has(verb ledger.Verb) bool {
	return slices.ContainsFunc(j.ops, func(s *step) bool { return s.Verb == verb })
}

// scope returns whose entries an operation needs, which is empty for all.
func (j *job) scope(s *step) peer.ID {
	if s.Verb == ledger.Get {
		return s.By
	}
	return j.Publisher
}

// alike returns how many of the first operations need the same entries.
func (j *job) alike() int {
	if n := slices.IndexFunc(j.ops, func(s *step) bool { return j.scope(s) != j.scope(j.ops[0]) }); n >= 0 {
		return n
	}
	return len(j.ops)
}

// plan works out the one read that serves all of the job's operations.
func (j *job) plan() {
	j.call = protocol.Read{Key: j.Key, Subkey: j.Subkey, NoValues: !j.has(ledger.Get)}
	if j.renews {
		j.call.Publisher = j.Publisher
	} else if j.alike() == len(j.ops) {
		j.call.Publisher = j.scope(j.ops[0])
	}
}

// known returns what was found, with what the node remembers where that is newer.
func (j *job) known(f *findings) ledger.Records {
	records := f.records()
	for _, r := range j.floor {
		records.Merge(r)
	}
	return records
}

// satisfied reports whether a quorum's findings will do. To say "none" takes every
// holder's word, and a sum takes that of all who are on time: a server that has
// just become a holder may have some shares, and not others.
func (j *job) satisfied(f *findings, heardOut bool, now time.Time) bool {
	if j.renews {
		return f.newest[j.renewal.entry.Slot()] != nil
	} else if j.call.NoValues && !j.has(ledger.Delete) {
		return true
	}
	known := j.known(f)
	if !heardOut && slices.ContainsFunc(known, func(r ledger.Record) bool { return r.Writer != "" }) {
		return false
	}
	return !slices.ContainsFunc(j.ops, func(s *step) bool {
		if s.Verb == ledger.Get {
			live, err := known.Live(s.By, now)
			return err != nil || len(live) == 0
		}
		return s.Verb == ledger.Delete && len(j.Own) == 0 && !slices.ContainsFunc(known, func(r ledger.Record) bool { return r.Publisher == j.Publisher })
	})
}

// decide carries out the operations on what was read, and returns what to sign.
func (j *job) decide(now time.Time) ledger.Records {
	if j.renews {
		return j.redraft(now)
	}
	for _, s := range j.ops {
		if s.Verb != ledger.Get && j.cutOff != nil {
			s.result.Err = j.cutOff
			continue
		}
		if s.result.Outcome, s.result.Stale = j.Apply(s.Op, now), j.cutOff != nil; s.result.Err != nil {
			s.result.Err = cmp.Or(j.cutOff, s.result.Err)
		}
	}
	return j.Drafts()
}

// report completes the results, now that the parcels have or have not arrived.
func (j *job) report() {
	var least parcel
	for i, p := range j.parcels {
		if j.err = cmp.Or(j.err, p.err); i == 0 || p.copies < least.copies {
			least = *p
		}
	}
	if j.err != nil && !errors.Is(j.err, ErrUncertain) && (j.notedAhead || slices.ContainsFunc(j.parcels, func(p *parcel) bool { return p.stored })) {
		j.err = fmt.Errorf("%w; %w", j.err, ErrUncertain)
	}
	for _, s := range j.ops {
		result := s.result
		if s.Verb != ledger.Get {
			result.Copies, result.Holders = least.copies, least.holders
		}
		switch unanswered := result.Err == nil && result.Records == nil; {
		case j.err == nil || !result.Pending && !unanswered:
		case s.Verb == ledger.Get && result.Pending:
			result.Records, result.Err = nil, fmt.Errorf("a write before this read failed: %w", j.err)
		case result.Err == nil || s.Verb == ledger.Delete:
			result.Err = j.err
		}
	}
}
