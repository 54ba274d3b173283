package watch

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tidwall/btree"

	"github.com/ringkad/ringkad/internal/ledger"
	"github.com/ringkad/ringkad/protocol"
)

// maxView bounds the addresses of one watch, at about 400 bytes each.
const maxView = 250_000

// ErrTooWide means that a watch covers more entries than it can keep track of.
var ErrTooWide = fmt.Errorf("a watch follows at most %d entries; narrow it to some subkeys or to one publisher", maxView)

// Kind says what an event is.
type Kind uint8

// The kinds of event. The last two have no record.
const (
	Put Kind = iota
	Delete
	Expire
	Synced
	Interrupted
)

// Event is a change to a publisher's value, or to the sum of a subkey's counts.
type Event struct {
	Kind   Kind
	Record ledger.Record
}

// view is the versions that a watch has seen, without their values. It decides
// which events follow from a new one, or from the time. It does no I/O.
type view struct {
	subkeys     map[string]ledger.Records
	deadlines   *btree.BTreeG[deadline] // one for each record
	fingerprint protocol.Fingerprint
}

// deadline is when a record expires or, if final, when it is no longer kept.
type deadline struct {
	at    int64 // Unix nanoseconds
	slot  protocol.Slot
	final bool
}

func newView() *view {
	return &view{subkeys: map[string]ledger.Records{}, deadlines: btree.NewBTreeGOptions(func(a, b deadline) bool {
		return cmp.Or(cmp.Compare(a.at, b.at), a.slot.Compare(b.slot)) < 0
	}, btree.Options{NoLocks: true})}
}

func deadlineOf(r ledger.Record, live bool) deadline {
	if live {
		return deadline{r.Expires.UnixNano(), r.Slot(), false}
	}
	return deadline{r.KeepUntil.UnixNano(), r.Slot(), true}
}

// held returns the record in a slot, which has the zero Sequence if there is none.
func (v *view) held(slot protocol.Slot) ledger.Record {
	records := v.subkeys[slot.Subkey]
	if i, ok := records.Find(slot); ok {
		return records[i]
	}
	return ledger.Record{}
}

// lacks reports whether e is newer than what the view has.
func (v *view) lacks(e *protocol.Entry, now time.Time) bool {
	held := v.held(e.Slot())
	return now.Before(e.KeepUntil) && (held.Sequence == 0 || e.Version().Compare(held.Version()) > 0)
}

// put enters a record that the view lacks, and returns the one that it replaces,
// if that was last shown as live.
func (v *view) put(r ledger.Record, now time.Time) (shown *ledger.Record, err error) {
	if old := v.held(r.Slot()); old.Sequence != 0 {
		if d, ok := v.deadlines.Delete(deadlineOf(old, true)); ok && !d.final {
			shown = &old
		}
		v.deadlines.Delete(deadlineOf(old, false))
		v.fingerprint = v.fingerprint.Minus(old.Digest.Fingerprint())
	} else if v.deadlines.Len() == maxView {
		return nil, ErrTooWide
	}
	records := v.subkeys[r.Subkey]
	r.Value, r.Missing = nil, false
	records.Merge(r)
	v.subkeys[r.Subkey], v.fingerprint = records, v.fingerprint.Plus(r.Digest.Fingerprint())
	v.deadlines.Set(deadlineOf(r, r.Live(now)))
	return shown, nil
}

// advance enters a record that the view lacks, and returns the event, if it is one.
func (v *view) advance(r ledger.Record, now time.Time) ([]Event, error) {
	shown, err := v.put(r, now)
	switch {
	case err != nil || shown == nil && !r.Live(now):
		return nil, err
	case shown != nil && r.Live(now) && shown.Renewed && r.Renewed && shown.Sequence == r.Sequence && r.Expires.After(shown.Expires):
		return nil, nil // a renewal
	case r.Kind == protocol.Tombstone:
		return v.describe(Delete, r, now), nil
	case !r.Live(now):
		return v.describe(Expire, r, now), nil
	}
	return v.describe(Put, r, now), nil
}

// describe turns a change to one share into one of its counter.
func (v *view) describe(kind Kind, r ledger.Record, now time.Time) []Event {
	var shares ledger.Records
	replaced := false // a count by a value, or the other way round, whose events have no order
	for _, other := range v.subkeys[r.Subkey] {
		if other.Live(now) && other.Writer != "" {
			shares = append(shares, other)
		}
		replaced = replaced || other.Live(now) && other.Publisher == r.Publisher
	}
	switch {
	case r.Writer != "" && len(shares) > 0:
		return puts(shares, now)
	case kind != Put && replaced:
		return nil
	case r.Writer != "":
		r.Kind, r.Count = protocol.Counter, 0
	}
	return []Event{{kind, r}}
}

// puts returns the events for records that have their values.
func puts(records ledger.Records, now time.Time) (events []Event) {
	for _, r := range records.Total(now) {
		events = append(events, Event{Put, r})
	}
	return events
}

// expire moves past the first deadline, which must have come.
func (v *view) expire(now time.Time) []Event {
	d, _ := v.deadlines.PopMin()
	records := v.subkeys[d.slot.Subkey]
	i, _ := records.Find(d.slot)
	if !d.final {
		v.deadlines.Set(deadlineOf(records[i], false))
		return v.describe(Expire, records[i], now)
	}
	v.fingerprint = v.fingerprint.Minus(records[i].Digest.Fingerprint())
	if v.subkeys[d.slot.Subkey] = slices.Delete(records, i, i+1); len(records) == 1 {
		delete(v.subkeys, d.slot.Subkey)
	}
	return nil
}

// rest returns the time to the first deadline, up to limit.
func (v *view) rest(now time.Time, limit time.Duration) time.Duration {
	if d, ok := v.deadlines.Min(); ok {
		return min(limit, time.Unix(0, d.at).Sub(now))
	}
	return limit
}
