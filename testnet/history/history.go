// Package history checks what a swarm's users saw against what ringkad promises
// about entries. It does no I/O and reads no clock.
//
// A history is that of one publisher, whose key all peers share, so any peer may
// write any key and writes may overlap.
package history

import "time"

// Verb is what an operation asked for.
type Verb string

// The verbs.
const (
	Put Verb = "put"
	Get Verb = "get"
	Del Verb = "del"
)

// Outcome is how an operation ended.
type Outcome string

// The outcomes.
const (
	// Done is a write that was acknowledged, or a read that found a value.
	Done Outcome = "done"
	// None is a read or a deletion that was told that there is no entry.
	None Outcome = "none"
	// Failed is a read without an answer, or a write that was said to have no effect.
	Failed Outcome = "failed"
	// Uncertain is a failed write that may still take effect, at any time.
	Uncertain Outcome = "uncertain"
)

// Op is one operation. Times count from the start of the run.
type Op struct {
	Verb Verb   `json:"verb"`
	Key  string `json:"key"`
	Peer int    `json:"peer"`
	// Life rises each time that the peer is started again.
	Life    int           `json:"life"`
	Start   time.Duration `json:"start_ns"`
	End     time.Duration `json:"end_ns"`
	Outcome Outcome       `json:"outcome"`
	// Value is a digest of what was written or read. No two puts have the same.
	Value string `json:"value,omitempty"`
	// Sequence is that of the version that was acknowledged or read.
	Sequence uint64 `json:"sequence,omitempty"`
	// TTL is that of a put. Zero lives on.
	TTL time.Duration `json:"ttl_ns,omitempty"`
	// Stale marks a value that its reader said may be old.
	Stale bool `json:"stale,omitempty"`
	// Audit marks the last read of a key, once the swarm has settled.
	Audit bool `json:"audit,omitempty"`
	// Killed says that the peer was killed before the operation ended.
	Killed bool   `json:"killed,omitempty"`
	Error  string `json:"error,omitempty"`
}

// Answered reports whether the operation got a definite result.
func (o Op) Answered() bool { return o.Outcome == Done || o.Outcome == None }

// Span is a stretch of the run.
type Span struct {
	From time.Duration `json:"from_ns"`
	To   time.Duration `json:"to_ns"`
}

// Isolation is a time in which a peer was on a side too small to speak for the swarm.
type Isolation struct {
	Span
	Peer int `json:"peer"`
}

// Holding is what the closest servers had of a key, once the swarm had settled.
type Holding struct {
	Key    string `json:"key"`
	Copies []Copy `json:"copies"`
	// Intruders counts the peers from outside the run that answered from closer than any of them.
	Intruders int `json:"intruders,omitempty"`
}

// Copy is what one of them had.
type Copy struct {
	Peer int `json:"peer"`
	// Sequence is that of its live version, or zero if it has none.
	Sequence uint64 `json:"sequence"`
	// Unseen says that it was not found, or did not answer.
	Unseen bool `json:"unseen,omitempty"`
}

// History is the record of a run.
type History struct {
	Ops []Op `json:"operations"`
	// Unstable has the times in which membership was changing, or had just changed.
	Unstable   []Span      `json:"unstable"`
	Isolations []Isolation `json:"isolations"`
	Holdings   []Holding   `json:"holdings"`
}

// Kind names a way in which a history can be wrong.
type Kind string

// The kinds of finding. All but Lagging break a promise.
const (
	// Lost is a key whose audit does not show its last acknowledged write.
	Lost Kind = "lost"
	// Stale is a read that misses an acknowledged write while membership is stable.
	Stale Kind = "stale"
	// Lagging is such a read while it is not, or one that was marked as possibly stale.
	Lagging Kind = "lagging"
	// Regressed is a read of something older than its peer has written or returned.
	Regressed Kind = "regressed"
	// Phantom is a read of a value that nobody had written, or whose write was refused.
	Phantom Kind = "phantom"
	// Expired is a read of a value past its ttl.
	Expired Kind = "expired"
	// Overclaimed is a write, a "none" or an unmarked value from a peer that is cut off.
	Overclaimed Kind = "overclaimed"
	// Diverged is a key on which its closest servers differ in the end.
	Diverged Kind = "diverged"
)

// Kinds returns them all, the gravest first.
func Kinds() []Kind {
	return []Kind{Lost, Phantom, Stale, Regressed, Expired, Overclaimed, Diverged, Lagging}
}

// Finding is one thing that is wrong.
type Finding struct {
	Kind Kind   `json:"kind"`
	Key  string `json:"key"`
	// Detail tells the operations or the copies that show it.
	Detail string `json:"detail"`
}
