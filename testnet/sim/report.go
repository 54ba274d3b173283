package sim

import (
	"slices"
	"time"
)

// The names of a Report's operations, in order.
const (
	Lookups       = "lookups"
	Writes        = "writes"
	Reads         = "reads"
	ReadsInFaults = "reads in faults"
	ReadsAfter    = "reads after"
)

// Report is what a run measured. All of its times are simulated.
type Report struct {
	Config Config `json:"config"`
	// Seconds count from the last of the first joins.
	Seconds    float64     `json:"seconds"`
	Crashed    int         `json:"crashed"`
	Operations []Operation `json:"operations"`
	// Table has each peer's members, Stored its keys, and Served the requests that it
	// has answered since the joins. All three are from just before the faults.
	Table  Spread `json:"table"`
	Stored Spread `json:"stored"`
	Served Spread `json:"served"`

	Requests Requests   `json:"requests"`
	Keys     KeyReport  `json:"keys"`
	Rings    RingReport `json:"rings"`
}

// Operation sums up the lookups, writes or reads of one stage.
type Operation struct {
	Name string `json:"name"`
	Done int    `json:"done"`
	// Failed counts lookups that missed the closest live peer, writes without a
	// majority, and reads that did not return their key.
	Failed int `json:"failed"`
	// Hops and Milliseconds are of those that were done. A peer that the origin knew
	// is one hop away; hops are to the closest peer that answered.
	Hops         Spread `json:"hops"`
	Milliseconds Spread `json:"ms"`
	// Requests is the mean for one operation, with those that follow its return.
	Requests float64 `json:"requests"`
}

// Requests counts them by purpose, in the whole swarm. Each has a reply, and one that
// is sent again counts once.
type Requests struct {
	Joins      int64 `json:"joins"`
	Upkeep     int64 `json:"upkeep"` // refreshes and probes
	Operations int64 `json:"operations"`
	Rings      int64 `json:"rings"`
	Repair     int64 `json:"repair"`
}

// KeyReport is the fate of the keys that were preloaded, or written and acknowledged.
type KeyReport struct {
	Total int `json:"total"`
	// Lost keys are on no live peer at the end. Short ones are, but not on all of
	// their closest.
	Lost  int `json:"lost"`
	Short int `json:"short"`
	// Transfers counts the copies that were pulled.
	Transfers int `json:"transfers"`
	// RepairSeconds is how long after the crash every key that it hit and left was back
	// on all of its closest. It is nil if that did not happen, or there was no crash.
	RepairSeconds *float64 `json:"repair_seconds"`
}

// RingReport is what the rings did.
type RingReport struct {
	// Coordinators are those at the end, and Leaderless the peers that follow none of them.
	Coordinators int `json:"coordinators"`
	Leaderless   int `json:"leaderless"`
	// FirstElections were won before the faults, and LaterElections from then on.
	FirstElections int `json:"first_elections"`
	LaterElections int `json:"later_elections"`
	// Tokens counts those sent, in any election, for each that was won.
	Tokens float64 `json:"tokens_per_election"`
	// FailoverSeconds is how long after the crash every survivor had followed a live
	// coordinator. It is nil if that did not happen, or there was no crash.
	FailoverSeconds *float64 `json:"failover_seconds"`
}

// Spread sums up some numbers. It is all zeros for none.
type Spread struct {
	Mean float64 `json:"mean"`
	Min  float64 `json:"min"`
	P50  float64 `json:"p50"`
	P90  float64 `json:"p90"`
	P99  float64 `json:"p99"`
	Max  float64 `json:"max"`
}

// SpreadOf sums up values, which it sorts.
func SpreadOf(values []float64) Spread {
	n, sum := len(values), 0.0
	if n == 0 {
		return Spread{}
	}
	slices.Sort(values)
	for _, v := range values {
		sum += v
	}
	return Spread{sum / float64(n), values[0], values[n/2], values[n*90/100], values[n*99/100], values[n-1]}
}

// samples are the operations of one stage.
type samples struct {
	name               string
	started, failed    int
	requests           int64
	hops, milliseconds []float64
}

func (s *samples) add(w *walk, ok bool, took time.Duration) {
	if !ok {
		s.failed++
		return
	}
	s.hops = append(s.hops, float64(w.hops()))
	s.milliseconds = append(s.milliseconds, float64(took)/float64(time.Millisecond))
}

func (r *run) measureCalm() {
	over := func(value func(*peer) int) Spread {
		values := make([]float64, len(r.ready))
		for i, p := range r.ready {
			values[i] = float64(value(p))
		}
		return SpreadOf(values)
	}
	r.report.Table = over((*peer).tableSize)
	r.report.Stored = over(func(p *peer) int { return len(p.store) })
	r.report.Served = over(func(p *peer) int { return p.served })
	r.report.Rings.FirstElections = r.elections.won
}

func (r *run) measureEnd() error {
	report := &r.report
	report.Config, report.Seconds, report.Requests = r.config, (r.elapsed - r.formed).Seconds(), r.requests
	for _, s := range r.samples {
		report.Requests.Operations += s.requests
		report.Operations = append(report.Operations, Operation{
			Name: s.name, Done: len(s.hops), Failed: s.failed, Hops: SpreadOf(s.hops), Milliseconds: SpreadOf(s.milliseconds),
			Requests: float64(s.requests) / float64(max(s.started, 1)),
		})
	}
	rings := &report.Rings
	rings.LaterElections, rings.Tokens = r.elections.won-rings.FirstElections, float64(r.elections.tokens)/float64(max(r.elections.won, 1))
	for _, p := range r.ready {
		if p.coordinator() == p {
			rings.Coordinators++
		} else if !p.led() {
			rings.Leaderless++
		}
	}
	keys := slices.Concat(r.preloaded, r.written)
	report.Keys.Total, report.Keys.Transfers = len(keys), r.transfers
	return inBatches(r, "counting copies", keys, func(batch []key) {
		for _, k := range batch {
			if r.copies[k] == 0 {
				report.Keys.Lost++
			} else if !r.placed(k) {
				report.Keys.Short++
			}
		}
	})
}
