package node

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/ringkad/ringkad/internal/ledger"
	"github.com/ringkad/ringkad/internal/watch"
	"github.com/ringkad/ringkad/protocol"
)

// Span picks subkeys, which are ordered by their bytes. The zero value is all of them.
type Span struct {
	Prefix string
	// From is the first that is included, and To the first that is not. Empty is no bound.
	From, To string
	// Reverse goes from the last to the first.
	Reverse bool
}

// Bounds returns From and To, narrowed to the Prefix.
func (s Span) Bounds() (from, to string) {
	from, to = max(s.From, s.Prefix), s.To
	end := []byte(s.Prefix)
	for len(end) > 0 && end[len(end)-1] == 0xff {
		end = end[:len(end)-1]
	}
	if len(end) > 0 {
		if end[len(end)-1]++; to == "" || string(end) < to {
			to = string(end)
		}
	}
	return from, to
}

// Check returns an error if s has its bounds the wrong way round.
func (s Span) Check() error {
	if s.To != "" && s.From > s.To {
		return invalid(errors.New("a range's from must not lie after its to, even in reverse"))
	}
	return nil
}

func (n *Node) prepareScan(ctx context.Context, key string, span Span, o options, name string) (protocol.Read, error) {
	from, to := span.Bounds()
	call := protocol.Read{Key: key, Publisher: o.by, Span: &protocol.Span{From: from, To: to, Reverse: span.Reverse}}
	if err := cmp.Or(o.only(name, "By"), span.Check(), invalid(call.Check())); err != nil {
		return call, err
	}
	return call, n.member.Settled(ctx)
}

// Range yields the entries under key in the order of their subkeys: each publisher's
// value, and the total of each counter. It reads a page at a time from all of the
// key's holders. The only option is By.
//
// An error is the last thing that it yields. A node that is cut off yields what it
// finds, marked Stale, and then ErrCutOff.
func (n *Node) Range(ctx context.Context, key string, span Span, opts ...Option) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		call, err := n.prepareScan(ctx, key, span, apply(opts), "Range")
		if err == nil {
			err = n.entries.Scan(ctx, call, func(records ledger.Records, stale bool) bool {
				return !slices.ContainsFunc(records.Total(n.store.Now()), func(r ledger.Record) bool { return !yield(entryOf(r, stale), nil) })
			})
		}
		if err != nil {
			yield(Entry{}, err)
		}
	}
}

// Change says what an Event is.
type Change string

// The changes. The last two have no entry.
const (
	// Stored is a value that is there or has been put, or a counter's new total.
	Stored  Change = "put"
	Deleted Change = "delete"
	Expired Change = "expire"
	// Synced follows the entries that were there at the start, and ends an interruption.
	Synced Change = "synced"
	// Interrupted says that the holders are out of reach. The watch keeps trying.
	Interrupted Change = "interrupted"
)

// Event is one item of a Watch.
type Event struct {
	Change Change
	Entry  // without a value, unless it is Stored
}

// Watch yields the entries under key, as Range does, and then each change as a
// holder stores it. It follows the holders as they come and go, and never goes back
// to an older version. Versions that come faster than they are read are skipped,
// except the latest. The only option is By.
//
// It ends with an error, which is ctx's if that ends.
func (n *Node) Watch(ctx context.Context, key string, span Span, opts ...Option) iter.Seq2[Event, error] {
	changes := [...]Change{watch.Put: Stored, watch.Delete: Deleted, watch.Expire: Expired, watch.Synced: Synced, watch.Interrupted: Interrupted}
	return func(yield func(Event, error) bool) {
		call, err := n.prepareScan(ctx, key, span, apply(opts), "Watch")
		if err == nil {
			err = n.entries.Watches.Watch(ctx, call, func(e watch.Event) bool {
				event := Event{changes[e.Kind], entryOf(e.Record, false)}
				if e.Kind != watch.Put {
					event.Value = nil
				}
				return yield(event, nil)
			})
		}
		if err != nil {
			yield(Event{}, err)
		}
	}
}
