package replica

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/ringkad/ringkad/internal/ledger"
	"github.com/ringkad/ringkad/internal/lookup"
	"github.com/ringkad/ringkad/internal/overlay"
	"github.com/ringkad/ringkad/internal/placement"
	"github.com/ringkad/ringkad/protocol"
)

const (
	// A scan's first page fits in datagrams. Later ones grow until they take
	// pageTime, well inside a holder's time-out on a link of any speed.
	firstPage, pageGrowth = 16, 8
	pageTime              = time.Second

	// maxSlots bounds the entries of one subkey, about as maxReadPages does.
	maxSlots = 1 << 14
	// maxEmptyPages skips two million entries of other publishers.
	maxEmptyPages = 256
)

// Scan hands the records of each subkey in call's Span to visit, in order, until it
// returns false. Each page is merged from all holders. Stale says that the node is
// cut off; Scan then ends with ErrCutOff, since there may be more.
func (r *Replicas) Scan(ctx context.Context, call protocol.Read, visit func(records ledger.Records, stale bool) bool) error {
	var cutOff error
	var subkey ledger.Records // of the last, which may go on in the next page
	for size, empty, more := firstPage, 0, true; more; more = call.After != "" {
		span, start := *call.Span, time.Now()
		span.Page, call.Span = size, &span
		page, next, err := r.scanPage(ctx, call)
		if errors.Is(err, overlay.ErrCutOff) {
			cutOff = err
		} else if err != nil {
			return err
		}
		if empty++; len(page) > 0 {
			empty = 0
		} else if empty == maxEmptyPages {
			return errors.New("a holder keeps sending pages with nothing in them")
		}
		fits := float64(size) * float64(pageTime+2*r.Servers.Typical()) / float64(time.Since(start)+1)
		call.After, size = next, max(firstPage, int(min(fits, float64(pageGrowth*size), protocol.PageBytes)))
		var whole []ledger.Records
		if whole, subkey = bySubkey(append(subkey, page...), next == ""); len(subkey) > maxSlots {
			return errTooManyPublishers
		}
		for _, records := range whole {
			if records, err = r.notBelowMemory(ctx, call, records); err != nil || !visit(records, cutOff != nil) {
				return err
			}
		}
	}
	return cutOff
}

// bySubkey cuts records into runs. The last is left over, unless there are no more.
func bySubkey(records ledger.Records, final bool) (whole []ledger.Records, rest ledger.Records) {
	for len(records) > 0 {
		n := 1
		for n < len(records) && records[n].Subkey == records[0].Subkey {
			n++
		}
		if n == len(records) && !final {
			break
		}
		whole, records = append(whole, records[:n:n]), records[n:]
	}
	return whole, records
}

// notBelowMemory reads a subkey again if the node has seen a newer version of it,
// which it may well have written since the page came.
func (r *Replicas) notBelowMemory(ctx context.Context, call protocol.Read, records ledger.Records) (ledger.Records, error) {
	if call.Reverse() {
		slices.Reverse(records)
	}
	now, subkey := r.Store.Now(), records[0].Subkey
	for _, known := range r.memory.recall(protocol.Read{Key: call.Key, Subkey: subkey, Publisher: call.Publisher}, now) {
		if records.Merge(known) && known.Live(now) {
			j := &job{Ledger: ledger.Ledger{Key: call.Key, Subkey: subkey}, ops: []*step{{Op: ledger.Op{By: call.Publisher}, result: &Result{}}}}
			r.perform(ctx, []*job{j})
			return j.Records, cmp.Or(j.err, j.Records.Regressed(r.Store.Now()))
		}
	}
	r.memory.remember(now, records...)
	return records, nil
}

// scanPage returns what lies before the point up to which every holder has
// answered, and that point, which is empty at the end.
func (r *Replicas) scanPage(ctx context.Context, call protocol.Read) (page ledger.Records, next protocol.Address, err error) {
	err = r.operate(ctx, func() (func(context.Context), error) {
		// A server that has just become a holder may lack any part, so all are heard.
		rd, cutOff := r.gather(ctx, call, nil, func(*reading) bool { return false })
		if cutOff != nil && !errors.Is(cutOff, overlay.ErrCutOff) {
			return nil, cutOff
		}
		next = rd.pageEnd()
		maps.DeleteFunc(rd.newest, func(_ protocol.Slot, e *protocol.Entry) bool {
			address := e.Address()
			return !call.Precedes(call.After, address) || next != "" && call.Precedes(next, address)
		})
		if err := rd.complete(ctx, r.isLive); err != nil {
			return nil, err
		}
		page = rd.records()
		return nil, cutOff
	})
	return page, next, err
}

// pageEnd returns the earliest point at which a holder's page ends, or nothing if
// none does. Holders that end a page with nothing in it could do so for ever, and
// are passed over if the others are a majority.
func (rd *reading) pageEnd() (end protocol.Address) {
	call, front := rd.call, rd.Front()
	ends := func(c *lookup.Candidate) bool {
		return rd.replies[c] != nil && call.Precedes(call.After, rd.replies[c].Next)
	}
	stalls := func(c *lookup.Candidate) bool {
		return ends(c) && !slices.ContainsFunc(rd.replies[c].Entries, func(e *protocol.Entry) bool {
			return rd.newest[e.Slot()] != nil && call.Precedes(call.After, e.Address()) && !call.Precedes(rd.replies[c].Next, e.Address())
		})
	}
	if placement.Majority(front, func(c *lookup.Candidate) bool { return answered(c) && !rd.behind(c) && !stalls(c) }) {
		front = slices.DeleteFunc(front, stalls)
	}
	for _, c := range front {
		if ends(c) && (end == "" || call.Precedes(rd.replies[c].Next, end)) {
			end = rd.replies[c].Next
		}
	}
	return end
}
