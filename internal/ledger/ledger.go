package ledger

import (
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/routing"

	"github.com/ringkad/ringkad/protocol"
)

// Verb says what an operation does.
type Verb uint8

// The verbs.
const (
	Get Verb = iota
	Put
	Delete
	Add
)

// Op is one operation on a subkey.
type Op struct {
	Verb  Verb
	Kind  protocol.Kind // of a Put
	Value []byte
	N     int64
	TTL   time.Duration // zero has a value renewed, and a share kept
	ID    string        // makes an Add count once
	By    peer.ID       // narrows a Get
}

// Outcome is the result of an operation, if the drafts so far get stored.
type Outcome struct {
	// Records has what a Get found, or the version that a write left. That of an
	// Add has the sum of the publisher's shares.
	Records Records
	Err     error
	// Pending says that the outcome rests on a draft.
	Pending bool
}

// Ledger is one subkey as a publisher's operations change it, one after another.
// However many they are, they leave at most one draft for each slot.
type Ledger struct {
	Key, Subkey string
	Publisher   peer.ID
	Writer      string
	Records     Records
	// Own has the versions that the publisher last sent, which a write must
	// replace even if no holder has them.
	Own Records
	// Counted has the amount of each Add, by ID, that is part of the writer's share.
	Counted map[string]int64

	drafted []string // the writers of the slots that have changed
}

// Apply carries out one operation.
func (l *Ledger) Apply(op Op, now time.Time) (o Outcome) {
	if op.Verb != Get {
		for _, r := range l.Own {
			l.Records.Merge(r)
		}
		l.Own = nil
	}
	switch op.Verb {
	case Get:
		if o.Records, o.Err = l.Records.Live(op.By, now); o.Err == nil && len(o.Records) == 0 {
			o.Err = routing.ErrNotFound
		}
	case Put:
		o.Records, o.Err = l.put(op, now)
	case Delete:
		o.Records, o.Err = l.delete(now)
	case Add:
		o.Records, o.Err = l.add(op, now)
	}
	o.Pending = len(l.drafted) > 0 && (op.By == "" || op.By == l.Publisher)
	return o
}

// Drafts returns the versions that are to be signed and stored.
func (l *Ledger) Drafts() Records {
	drafts := make(Records, len(l.drafted))
	for i, writer := range l.drafted {
		drafts[i] = l.slot(writer)
	}
	return drafts
}

// slot returns one of the publisher's records, which has no Sequence if there is none.
func (l *Ledger) slot(writer string) Record {
	r := Record{Header: protocol.Header{Key: l.Key, Subkey: l.Subkey, Writer: writer}, Publisher: l.Publisher}
	if i, ok := l.Records.Find(r.Slot()); ok {
		return l.Records[i]
	}
	return r
}

// own returns a copy of the publisher's records.
func (l *Ledger) own() Records {
	first, _ := l.Records.Find(protocol.Slot{Subkey: l.Subkey, Publisher: l.Publisher})
	last := first
	for last < len(l.Records) && l.Records[last].Publisher == l.Publisher {
		last++
	}
	return slices.Clone(l.Records[first:last])
}

func (l *Ledger) liveShares(now time.Time) Records {
	return slices.DeleteFunc(l.own(), func(r Record) bool { return r.Kind != protocol.Counter || !r.Live(now) })
}

func (l *Ledger) draft(h protocol.Header, value []byte) Record {
	r := Record{Header: h, Publisher: l.Publisher, Value: value}
	if i, held := l.Records.Find(r.Slot()); held {
		l.Records[i] = r
	} else {
		l.Records = slices.Insert(l.Records, i, r)
	}
	if !slices.Contains(l.drafted, h.Writer) {
		l.drafted = append(l.drafted, h.Writer)
	}
	return r
}

func (l *Ledger) put(op Op, now time.Time) (Records, error) {
	if len(l.liveShares(now)) > 0 {
		return nil, fmt.Errorf("%w, and this publisher has a count there; delete that first", ErrMixed)
	}
	return Records{l.draft(protocol.Succeed(l.slot("").Header, op.Kind, l.Key, l.Subkey, op.TTL, now), op.Value)}, nil
}

// delete buries the dead too, as the last tombstone may have reached only a few.
func (l *Ledger) delete(now time.Time) (tombstones Records, err error) {
	err = routing.ErrNotFound
	for _, r := range l.own() {
		if tombstones = append(tombstones, l.draft(r.Bury(now), nil)); r.Live(now) {
			err = nil
		}
	}
	return tombstones, err
}

func (l *Ledger) add(op Op, now time.Time) (Records, error) {
	share, n := l.slot(l.Writer), op.N
	if earlier, repeated := l.Counted[op.ID]; repeated && earlier != n {
		return nil, &ReusedError{op.ID, earlier}
	} else if repeated && !share.Live(now) {
		return Records{{Header: share.Header, Publisher: l.Publisher}}, nil // it was counted, and has gone since
	} else if repeated {
		n = 0 // the share still goes out, as the last try may have failed
	}
	if l.slot("").Live(now) {
		return nil, fmt.Errorf("%w, and this publisher has a value there; delete that first", ErrMixed)
	}
	count := big.NewInt(n)
	if share.Live(now) {
		count.Add(count, big.NewInt(share.Count))
	}
	if !count.IsInt64() {
		return nil, overflow(count)
	}
	share.Header = protocol.SucceedShare(share.Header, count.Int64(), op.TTL, now)
	sum, err := Sum(append(Records{share}, slices.DeleteFunc(l.liveShares(now), func(r Record) bool { return r.Writer == l.Writer })...))
	if err != nil {
		return nil, err
	}
	if l.draft(share.Header, nil); op.ID != "" {
		l.Counted[op.ID] = op.N
	}
	share.Count = sum.Count
	return Records{share}, nil
}

func overflow(count *big.Int) error { return fmt.Errorf("%w: it comes to %d", ErrOverflow, count) }

// ReusedError means that an Add has the ID of another amount.
type ReusedError struct {
	ID string
	N  int64
}

func (e *ReusedError) Error() string {
	return fmt.Sprintf("the id %q has been used here to add %d; a retry must add the same", e.ID, e.N)
}
