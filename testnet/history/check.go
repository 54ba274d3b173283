package history

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Check returns all that is wrong in h, by key. Where overlapping operations leave
// room for an innocent order, it assumes that one.
func Check(h History) (findings []Finding) {
	byKey := map[string][]Op{}
	for _, op := range h.Ops {
		byKey[op.Key] = append(byKey[op.Key], op)
	}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		findings = append(findings, h.checkKey(byKey[key])...)
	}
	for _, holding := range h.Holdings {
		if !holding.agreed() {
			findings = append(findings, Finding{Diverged, holding.Key, holding.String()})
		}
	}
	return findings
}

// checkKey goes through the operations as they started, and learns from each as it ended.
func (h History) checkKey(ops []Op) (findings []Finding) {
	slices.SortStableFunc(ops, func(a, b Op) int { return cmp.Compare(a.Start, b.Start) })
	ended := slices.SortedStableFunc(slices.Values(ops), func(a, b Op) int { return cmp.Compare(a.End, b.End) })
	r := newRegister(ops)
	for _, op := range ops {
		for ; len(ended) > 0 && ended[0].End < op.Start; ended = ended[1:] {
			r.learn(ended[0])
		}
		if kind, why := h.judge(r, op); kind != "" {
			findings = append(findings, Finding{kind, op.Key, op.String() + ", " + why})
		}
	}
	return findings
}

// judge returns the gravest thing that is wrong with op, if anything is.
func (h History) judge(r *register, op Op) (kind Kind, why string) {
	if op.Audit && !op.Answered() && r.acknowledged != nil {
		return Lost, "so nothing shows the write of " + r.acknowledged.String()
	}
	if op.Outcome == None || op.Outcome == Done && op.Verb == Get {
		if kind, why = h.judgeRead(r, op); kind != "" && kind != Lagging {
			return kind, why
		}
	}
	if op.Answered() && !op.Stale && slices.ContainsFunc(h.Isolations, func(i Isolation) bool {
		return i.Peer == op.Peer && i.From < op.Start && op.End < i.To
	}) {
		return Overclaimed, "although it was cut off"
	}
	return kind, why
}

func (h History) judgeRead(r *register, read Op) (kind Kind, why string) {
	if read.Outcome == Done {
		switch put, written := r.puts[read.Value]; {
		case !written || put.Start > read.End:
			return Phantom, "which nobody had written"
		case put.Outcome == Failed:
			return Phantom, "which was refused: " + put.String()
		case put.TTL > 0 && put.Outcome == Done && put.End+put.TTL < read.Start:
			return Expired, fmt.Sprintf("over %v after %v", put.TTL, put)
		}
	}
	missed := r.acknowledged != nil && r.misses(read, *r.acknowledged)
	if missed && read.Audit {
		return Lost, "after " + r.acknowledged.String()
	}
	if own, known := r.seen[life{read.Peer, read.Life}]; known && r.misses(read, own) {
		return Regressed, "although it had seen the write of " + own.String()
	}
	switch {
	case !missed:
		return "", ""
	case read.Stale || slices.ContainsFunc(h.Unstable, func(s Span) bool { return s.From <= read.End && read.Start <= s.To }):
		return Lagging, "after " + r.acknowledged.String()
	}
	return Stale, "after " + r.acknowledged.String()
}

func (h Holding) agreed() bool {
	return !slices.ContainsFunc(h.Copies, func(c Copy) bool { return c.Unseen || c.Sequence != h.Copies[0].Sequence })
}

func (h Holding) String() string {
	var newest uint64
	for _, c := range h.Copies {
		newest = max(newest, c.Sequence)
	}
	var faults []string
	for _, c := range h.Copies {
		switch {
		case c.Unseen:
			faults = append(faults, fmt.Sprintf("peer %d was not reached", c.Peer))
		case c.Sequence == 0 && newest > 0:
			faults = append(faults, fmt.Sprintf("peer %d has no value", c.Peer))
		case c.Sequence < newest:
			faults = append(faults, fmt.Sprintf("peer %d has an older value", c.Peer))
		}
	}
	return fmt.Sprintf("of its %d closest servers, %s", len(h.Copies), strings.Join(faults, ", "))
}

func (o Op) String() string {
	return fmt.Sprintf("peer %d's %s at %v (%s)", o.Peer, o.Verb, o.Start.Round(time.Millisecond), strings.TrimSpace(string(o.Outcome)+" "+o.Value))
}
