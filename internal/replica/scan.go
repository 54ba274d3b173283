package replica

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/ringkad/ringkad/internal/ledger"
	"github.com/ringkad/ringkad/internal/overlay"
	"github.com/ringkad/ringkad/protocol"
)

const (
	// A scan's first page fits in datagrams. Later ones grow until they take
	// pageTime, well inside a holder's time-out on a link of any speed.
	firstPage, pageGrowth = 16, 8
	pageTime              = time.Second

	// maxSlots bounds the entries of one subkey, about as maxReadPages does.
	maxSlots = 1 << 14
)

// Scan hands the records of each subkey in call's Span to visit, in order, until it
// returns false. Each page is merged from all holders. Stale says that the node is
// cut off; Scan then ends with ErrCutOff, since there may be more.
func (r *Replicas) Scan(ctx context.Context, call protocol.Read, visit func(records ledger.Records, stale bool) bool) error {
	var cutOff error
	var subkey ledger.Records // of the last, which may go on in the next page
	flush := func() bool {
		records, now := subkey, r.Store.Now()
		if subkey = nil; call.Reverse() {
			slices.Reverse(records)
		}
		for _, known := range r.memory.recall(protocol.Read{Key: call.Key, Subkey: records[0].Subkey, Publisher: call.Publisher}, now) {
			records.Merge(known)
		}
		r.memory.remember(now, records...)
		return visit(records, cutOff != nil)
	}
	for size, more := firstPage, true; more; more = call.After != "" {
		span, start := *call.Span, time.Now()
		span.Page, call.Span = size, &span
		page, next, err := r.scanPage(ctx, call)
		if errors.Is(err, overlay.ErrCutOff) {
			cutOff = err
		} else if err != nil {
			return err
		}
		fits := float64(size) * float64(pageTime+2*r.Servers.Typical()) / float64(time.Since(start)+1)
		call.After, size = next, max(firstPage, int(min(fits, float64(pageGrowth*size), protocol.PageBytes)))
		for _, record := range page {
			if len(subkey) > 0 && subkey[0].Subkey != record.Subkey && !flush() {
				return nil
			} else if subkey = append(subkey, record); len(subkey) > maxSlots {
				return errTooManyPublishers
			}
		}
	}
	if len(subkey) > 0 && !flush() {
		return nil
	}
	return cutOff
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
		for _, reply := range rd.replies {
			if call.Precedes(call.After, reply.Next) && (next == "" || call.Precedes(reply.Next, next)) {
				next = reply.Next
			}
		}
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
