package placement

import (
	"encoding/binary"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// Report returns a member's part in a round: for each member, the fingerprint
// of the keys that both should hold. Fingerprints reads the member's store.
func (p *Placement) Report(member int, fingerprints func(...kbucket.Prefix) ([]protocol.Fingerprint, error)) ([]protocol.Fingerprint, error) {
	held := slices.DeleteFunc(slices.Clone(p.Segments), func(s Segment) bool { return !s.exact() || !slices.Contains(s.Holders, member) })
	ranges := make([]kbucket.Prefix, len(held))
	for i, s := range held {
		ranges[i] = s.Range
	}
	sums, err := fingerprints(ranges...)
	if err != nil {
		return nil, err
	}
	report := make([]protocol.Fingerprint, len(p.Members))
	for i, s := range held {
		for _, partner := range s.Holders {
			report[partner] = report[partner].Plus(sums[i])
		}
	}
	return report, nil
}

// Plan turns the members' reports into the sources from which each should
// pull. A member that gave no report has a nil one, and is left out.
//
// Of a pair that differs, the one with fewer entries pulls; if they still
// differ afterwards, it is the other's turn. Each range gets one sender, drawn
// by rendezvous hashing, which spreads the load and changes with the round.
func (p *Placement) Plan(reports [][]protocol.Fingerprint, round uint64) [][]protocol.Source {
	plan := make([][]protocol.Source, len(p.Members))
	for to := range p.Members {
		ranges := make([][]kbucket.Prefix, len(p.Members))
		for _, s := range p.Segments {
			if from := p.sender(s, to, reports, round); from >= 0 {
				ranges[from] = appendRange(ranges[from], s.Range)
			}
		}
		for from, r := range ranges {
			if len(r) > 0 {
				plan[to] = append(plan[to], protocol.Source{From: p.Members[from], Ranges: r})
			}
		}
	}
	return plan
}

// sender returns who should send a segment to a member, or -1.
func (p *Placement) sender(s Segment, to int, reports [][]protocol.Fingerprint, round uint64) int {
	if reports[to] == nil || !s.exact() || !slices.Contains(s.Holders, to) {
		return -1
	}
	best, bestWeight, first := -1, uint64(0), s.Range.First()
	for _, from := range s.Holders {
		if reports[from] == nil || reports[from][to] == reports[to][from] || reports[from][to].Count < reports[to][from].Count {
			continue
		}
		if weight := xxhash.Sum64(append(binary.BigEndian.AppendUint64(first[:8:8], round), p.Members[from].ID()...)); weight >= bestWeight {
			best, bestWeight = from, weight
		}
	}
	return best
}
