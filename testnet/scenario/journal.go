package scenario

import (
	"sync"
	"time"

	"github.com/ringkad/ringkad/testnet"
	"github.com/ringkad/ringkad/testnet/history"
)

// Event is a fault as it took place.
type Event struct {
	history.Span
	Action Action `json:"action"`
	Detail string `json:"detail"`
}

// journal records a run. It is safe for concurrent use.
type journal struct {
	start  time.Time
	settle time.Duration

	mu        sync.Mutex
	history   history.History
	events    []Event
	samples   []Sample
	incidents []string
	// The partition that is in force, if any.
	parted     *time.Duration
	isolated   testnet.Peers
	isolatedAt time.Duration
}

func (j *journal) now() time.Duration { return time.Since(j.start) }

func (j *journal) record(write func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	write()
}

func (j *journal) op(op history.Op) { j.record(func() { j.history.Ops = append(j.history.Ops, op) }) }

// incident notes something that went wrong and is no operation's outcome.
func (j *journal) incident(err error) {
	if err != nil {
		j.record(func() { j.incidents = append(j.incidents, "at "+j.now().Round(time.Second).String()+": "+err.Error()) })
	}
}

// change records a change of membership, which lasts until done is called.
func (j *journal) change(action Action, detail string) (done func()) {
	from := j.now()
	return func() {
		j.record(func() {
			j.events = append(j.events, Event{history.Span{From: from, To: j.now()}, action, detail})
			j.history.Unstable = append(j.history.Unstable, history.Span{From: from, To: j.now() + j.settle})
		})
	}
}

// network records a change of faults that began at from and has just taken hold.
// Isolated are the peers that must know themselves cut off from now on.
func (j *journal) network(from time.Duration, event Event, parted bool, isolated testnet.Peers) {
	j.record(func() {
		now := j.now()
		if j.parted != nil {
			j.history.Unstable = append(j.history.Unstable, history.Span{From: *j.parted, To: now + j.settle})
		}
		for _, peer := range j.isolated {
			j.history.Isolations = append(j.history.Isolations, history.Isolation{Span: history.Span{From: j.isolatedAt, To: from}, Peer: peer})
		}
		if j.parted, j.isolated, j.isolatedAt = nil, isolated, now; parted {
			j.parted = &from
		}
		event.Span = history.Span{From: from, To: now}
		j.events = append(j.events, event)
	})
}
