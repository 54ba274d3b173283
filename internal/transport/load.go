package transport

import (
	"time"

	"github.com/ringkad/ringkad/internal/fair"
	"github.com/ringkad/ringkad/protocol"
)

// What other peers may hold of this one at a time. Package fair shares each out.
const (
	// maxStreams is for each service, and is what the host's own limits allow.
	maxStreams = 1024
	// The bytes of the requests that are being read or answered, and of the replies
	// that wait for their readers. Frames of up to freeFrame do not count.
	requestBytes, replyBytes = 16 << 20, 32 << 20
	freeFrame                = 8 << 10
	// One peer's share of the brief turns is as many requests as an honest one sends.
	briefTurns, lengthyTurns = 128, 32

	// briefWait is less than a lookup waits for a holder, and lengthyWait less than
	// replyTimeout. So the asker hears that we are busy before it takes us for dead.
	briefWait, lengthyWait = 2 * time.Second, 8 * time.Second
)

// Work is how long a request keeps the store or a core busy.
type Work uint8

// Each kind has turns of its own, so that a batch holds up no single read.
const (
	Brief   Work = iota
	Lengthy      // a bundle, or a page of repair
	// Unsheddable is Brief for an asker that drops us from its table if we shed it.
	Unsheddable
)

// load is safe for concurrent use.
type load struct {
	streams                           [services]*fair.Pool
	requests, replies, brief, lengthy *fair.Pool
}

func newLoad() load {
	l := load{requests: fair.NewPool(requestBytes), replies: fair.NewPool(replyBytes), brief: fair.NewPool(briefTurns), lengthy: fair.NewPool(lengthyTurns)}
	for service := Kad; service < services; service++ {
		l.streams[service] = fair.NewPool(maxStreams)
	}
	return l
}

// Party returns whose share r's requests take.
func (r Remote) Party() fair.Party { return fair.Party{Subnet: protocol.SubnetOf(r.IP), Peer: r.ID} }

// InTurn runs answer when it is from's turn, or returns ErrBusy. The streams and
// the datagrams' workers bound those that wait.
func (n *Network) InTurn(from Remote, work Work, answer func()) error {
	turns, patience, party := n.load.brief, briefWait, from.Party()
	switch work {
	case Brief:
	case Lengthy:
		turns, patience = n.load.lengthy, lengthyWait
	case Unsheddable:
		patience = inboundIdle
	}
	if from.Replayable {
		patience = 0 // it holds a place among the handshakes
	}
	if !turns.Await(n.tasks.Context(), party, 1, patience) {
		return ErrBusy
	}
	defer turns.Return(party, 1)
	answer()
	return nil
}
