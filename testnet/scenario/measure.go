package scenario

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/ringkad/ringkad/testnet/history"
)

// Tally sums up operations. Times are those of the answered ones.
type Tally struct {
	Answered int `json:"answered"`
	Failed   int `json:"failed"`
	// Killed counts those that failed with their peer, which are not among Failed.
	Killed int           `json:"killed"`
	P50    time.Duration `json:"p50_ns"`
	P99    time.Duration `json:"p99_ns"`
	Max    time.Duration `json:"max_ns"`
}

// tally leaves the audit out, and takes the given verbs.
func tally(ops []history.Op, verbs ...history.Verb) (t Tally) {
	var times []time.Duration
	for _, op := range ops {
		switch {
		case op.Audit || !slices.Contains(verbs, op.Verb):
		case op.Answered():
			times = append(times, op.End-op.Start)
		case op.Killed:
			t.Killed++
		default:
			t.Failed++
		}
	}
	if t.Answered = len(times); t.Answered > 0 {
		t.P50, t.P99, t.Max = quantile(times, 0.5), quantile(times, 0.99), slices.Max(times)
	}
	return t
}

// quantile sorts values, of which there must be some.
func quantile[T ~int64](values []T, share float64) T {
	slices.Sort(values)
	return values[max(0, int(math.Ceil(share*float64(len(values))))-1)]
}

// leaderless returns the longest time from a sample in which a peer had no live
// coordinator to the next in which it had one, or to its last.
func leaderless(samples []Sample) (longest time.Duration) {
	type life struct{ peer, start int }
	since := map[life]time.Duration{}
	for _, sample := range samples {
		for _, p := range sample.Peers {
			from, lacked := since[life{p.Peer, p.Life}]
			if lacked {
				longest = max(longest, sample.At-from)
			}
			if p.Led {
				delete(since, life{p.Peer, p.Life})
			} else if !lacked {
				since[life{p.Peer, p.Life}] = sample.At
			}
		}
	}
	return longest
}

// Growth is how a peer's use of a resource changed: its median in the second quarter
// of the run, when it has warmed up, and in the last.
type Growth struct {
	Peer  int   `json:"peer"`
	Early int64 `json:"early"`
	Late  int64 `json:"late"`
}

func (g Growth) share() float64 { return float64(g.Late)/float64(g.Early) - 1 }

// growths has the peers that ran from the start to the end, since a restart would
// hide a leak. The one that grew most is last.
func growths(samples []Sample, resource Resource, duration time.Duration) (all []Growth) {
	early, late, lasted := map[int][]int64{}, map[int][]int64{}, map[int]int{}
	for _, sample := range samples {
		for _, p := range sample.Peers {
			if p.Life == 1 {
				lasted[p.Peer]++
			}
			amount, measured := p.Usage[resource]
			if quarter := 4 * sample.At / duration; measured && quarter == 1 {
				early[p.Peer] = append(early[p.Peer], amount)
			} else if measured && quarter == 3 {
				late[p.Peer] = append(late[p.Peer], amount)
			}
		}
	}
	for _, peer := range slices.Sorted(maps.Keys(early)) {
		if lasted[peer] == len(samples) && len(late[peer]) > 0 {
			all = append(all, Growth{peer, quantile(early[peer], 0.5), quantile(late[peer], 0.5)})
		}
	}
	slices.SortStableFunc(all, func(a, b Growth) int { return cmp.Compare(a.share(), b.share()) })
	return all
}

// diskTotals returns the disk use of all peers at each sample. A stopped peer keeps
// its last, so that a kill does not pass for shrinking.
func diskTotals(samples []Sample) []int64 {
	totals, last, total := make([]int64, len(samples)), map[int]int64{}, int64(0)
	for i, sample := range samples {
		for _, p := range sample.Peers {
			if bytes, measured := p.Usage[Disk]; measured {
				total, last[p.Peer] = total+bytes-last[p.Peer], bytes
			}
		}
		totals[i] = total
	}
	return totals
}
