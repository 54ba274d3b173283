package replica

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"

	"github.com/ringkad/ringkad/internal/ledger"
	"github.com/ringkad/ringkad/internal/lookup"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

const (
	fetchesAtOnce = 16
	// verifyAheadFrom is how many entries are worth spreading over the cores.
	verifyAheadFrom = 16
)

// findings merges what holders have answered to one read.
type findings struct {
	replicas *Replicas
	call     protocol.Read
	replies  map[*lookup.Candidate]*protocol.Reply
	newest   map[protocol.Slot]*protocol.Entry // verified
	// genuine has the headers whose signature this node has checked, or made.
	genuine map[protocol.Digest]bool
}

// newFindings takes the versions that the node remembers there.
func (r *Replicas) newFindings(call protocol.Read, floor ledger.Records) *findings {
	f := &findings{
		replicas: r, call: call, genuine: map[protocol.Digest]bool{},
		replies: map[*lookup.Candidate]*protocol.Reply{}, newest: map[protocol.Slot]*protocol.Entry{},
	}
	for _, known := range floor {
		f.genuine[known.Digest] = true
	}
	return f
}

func (f *findings) absorb(from *lookup.Candidate, reply *protocol.Reply) {
	f.replies[from] = reply
	own := f.replicas.isSelf(from.Contact)
	if !own && len(reply.Entries) >= verifyAheadFrom {
		f.verifyAhead(reply.Entries)
	}
	for _, e := range reply.Entries {
		f.merge(e, own)
	}
}

// merge checks a signature only for a version that would change the result.
func (f *findings) merge(e *protocol.Entry, verified bool) {
	if f.improves(e) && (verified || f.verify(e)) {
		f.newest[e.Slot()] = e
	}
}

func (f *findings) improves(e *protocol.Entry) bool {
	held := f.newest[e.Slot()]
	order := e.Version().Compare(held.Version())
	return (order > 0 || order == 0 && !held.Whole() && e.Whole()) &&
		f.call.Covers(e) && f.replicas.Publishers.Allow(e.Publisher) && f.replicas.Store.Now().Before(e.KeepUntil)
}

// verify reports whether e's header is its publisher's. If it is one that we know,
// e's own copy of the signature goes unchecked until repair would pass it on.
func (f *findings) verify(e *protocol.Entry) bool {
	digest := e.Version().Digest
	if !f.genuine[digest] && e.Verify(f.replicas.Swarm) == nil {
		f.genuine[digest] = true
	}
	return f.genuine[digest]
}

func (f *findings) verifyAhead(entries []*protocol.Entry) {
	unknown := slices.DeleteFunc(slices.Clone(entries), func(e *protocol.Entry) bool { return !f.improves(e) || f.genuine[e.Version().Digest] })
	for i, err := range task.Map(unknown, runtime.GOMAXPROCS(0), func(e *protocol.Entry) error { return e.Verify(f.replicas.Swarm) }) {
		if err == nil {
			f.genuine[unknown[i].Version().Digest] = true
		}
	}
}

// behind reports whether c has answered, but cannot vouch for what it lacks.
func (f *findings) behind(c *lookup.Candidate) bool {
	reply := f.replies[c]
	return reply != nil && (reply.Behind || reply.Refusal != "" || reply.Next != "" && f.call.Span == nil)
}

// versionAt returns the version that c said it has in a slot.
func (f *findings) versionAt(c *lookup.Candidate, slot protocol.Slot) protocol.Version {
	if reply := f.replies[c]; reply != nil {
		if i, ok := slices.BinarySearchFunc(reply.Entries, slot, func(e *protocol.Entry, slot protocol.Slot) int { return f.order(e.Slot(), slot) }); ok {
			return reply.Entries[i].Version()
		}
	}
	return protocol.Version{}
}

// order is that of a reply's entries.
func (f *findings) order(a, b protocol.Slot) int {
	if f.call.Reverse() {
		return b.Compare(a)
	}
	return a.Compare(b)
}

// records returns the newest versions, in the order of the read.
func (f *findings) records() ledger.Records {
	records := make(ledger.Records, 0, len(f.newest))
	for _, e := range f.newest {
		records = append(records, ledger.RecordOf(e))
	}
	slices.SortFunc(records, func(a, b ledger.Record) int { return f.order(a.Slot(), b.Slot()) })
	return records
}

// complete fetches the values that replies left out, of the entries that are wanted.
func (f *findings) complete(ctx context.Context, wanted func(*protocol.Entry) bool) (err error) {
	var lacking []*protocol.Entry
	for _, e := range f.newest {
		if !e.Whole() && wanted(e) {
			lacking = append(lacking, e)
		}
	}
	for i, e := range task.Map(lacking, fetchesAtOnce, func(e *protocol.Entry) *protocol.Entry { return f.fetch(ctx, e) }) {
		if e == nil {
			err = cmp.Or(ctx.Err(), fmt.Errorf("none of the holders of %s's entry delivered its value", lacking[i].Publisher))
		} else {
			f.newest[e.Slot()] = e
		}
	}
	return err
}

// fetch asks the holders of a version for it, the fastest first. It may bring a
// newer one still, and returns nil if none delivers.
func (f *findings) fetch(ctx context.Context, wanted *protocol.Entry) *protocol.Entry {
	for _, c := range slices.SortedFunc(maps.Keys(f.replies), func(a, b *lookup.Candidate) int { return cmp.Compare(a.Took, b.Took) }) {
		if f.versionAt(c, wanted.Slot()) == wanted.Version() && ctx.Err() == nil {
			if e := f.replicas.fetch(ctx, c.Contact, wanted); e != nil {
				return e
			}
		}
	}
	return nil
}

// fetch returns a verified entry whole, or a newer one, or nil if c does not deliver.
func (r *Replicas) fetch(ctx context.Context, c *kbucket.Contact, wanted *protocol.Entry) *protocol.Entry {
	address := wanted.Address()
	reply, err := r.call(ctx, c, protocol.Fetch{Addresses: []protocol.Address{address}})
	if err != nil || len(reply.Entries) != 1 {
		return nil
	}
	e := reply.Entries[0]
	if order := e.Version().Compare(wanted.Version()); e.Whole() && (order == 0 || order > 0 && e.Address() == address && e.Verify(r.Swarm) == nil) {
		return e
	}
	return nil
}

// agreed reports whether all who have answered have the same versions.
func (f *findings) agreed() bool {
	for _, reply := range f.replies {
		if len(reply.Entries) != len(f.newest) || slices.ContainsFunc(reply.Entries, func(e *protocol.Entry) bool {
			return e.Version() != f.newest[e.Slot()].Version()
		}) {
			return false
		}
	}
	return true
}
