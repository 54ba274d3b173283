package history

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"time"
)

const never = time.Duration(math.MaxInt64)

// register is the writes to one key, and what was known of them at some moment.
type register struct {
	puts    map[string]Op // by value
	removed []removal     // in the order of from

	// Of the writes that were acknowledged by then, acknowledged began last.
	acknowledged *Op
	// seen is the newest write that each peer had made or returned.
	seen map[life]Op
}

type life struct{ peer, start int }

// removal is a write that lets a read find nothing: a deletion, or a put that expires.
type removal struct {
	write Op
	from  time.Duration // when it can first have that effect
	// latest is the last moment at which it, or one before it, can have been written.
	latest time.Duration
}

func newRegister(ops []Op) *register {
	r := &register{puts: map[string]Op{}, seen: map[life]Op{}}
	for _, op := range ops {
		if op.Verb == Put {
			r.puts[op.Value] = op
		}
		// A deletion that finds nothing may still bury what it did not see.
		if op.Outcome != Failed && (op.Verb == Del || op.Verb == Put && op.TTL > 0) {
			r.removed = append(r.removed, removal{op, op.Start + op.TTL, op.writtenBy()})
		}
	}
	slices.SortFunc(r.removed, func(a, b removal) int { return cmp.Compare(a.from, b.from) })
	for i := 1; i < len(r.removed); i++ {
		r.removed[i].latest = max(r.removed[i].latest, r.removed[i-1].latest)
	}
	return r
}

// writtenBy is the last moment at which a write can have got its place in the order.
func (o Op) writtenBy() time.Duration {
	if o.Answered() {
		return o.End
	}
	return never
}

// learn takes note of an operation that has ended.
func (r *register) learn(op Op) {
	if op.Outcome != Done {
		return
	}
	write := op
	if op.Verb == Get {
		var known bool
		if write, known = r.puts[op.Value]; !known {
			return
		}
		write.Sequence = op.Sequence // which an uncertain put was not told
	} else if r.acknowledged == nil || write.Start > r.acknowledged.Start {
		r.acknowledged = &write
	}
	if who := (life{op.Peer, op.Life}); write.Sequence >= r.seen[who].Sequence {
		r.seen[who] = write
	}
}

// misses reports whether what a read found is surely older than a write.
func (r *register) misses(read, write Op) bool {
	if read.Outcome == Done {
		// The times are a witness that does not depend on the peers' own numbering.
		return r.puts[read.Value].writtenBy() < write.Start || read.Sequence < write.Sequence
	}
	due := sort.Search(len(r.removed), func(i int) bool { return r.removed[i].from > read.End })
	for i := due - 1; i >= 0 && r.removed[i].latest >= write.Start; i-- {
		if excuse := r.removed[i].write; excuse != read && excuse.writtenBy() >= write.Start {
			return false
		}
	}
	return true
}
