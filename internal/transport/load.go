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
	requestBytes, replyBytes = 8 << 20, 32 << 20
	freeFrame                = 8 << 10
	// A read needs a core and may build a page, so more at once only cost memory. Writes
	// wait for the disk together: one peer's share is as many as an honest one sends.
	readTurns, writeTurns, lengthyTurns = 32, 128, 32

	// briefWait is less than a lookup waits for a holder, and lengthyWait less than
	// replyTimeout. So the asker hears that we are busy before it takes us for dead.
	briefWait, lengthyWait = 2 * time.Second, 8 * time.Second
)

// Work is what a request does with the store.
type Work uint8

// Each kind has turns of its own, so that a batch holds up no single read.
const (
	Read Work = iota
	Write
	Lengthy // a bundle, or a page of repair
	works
)

// load is safe for concurrent use.
type load struct {
	streams           [services]*fair.Pool
	turns             [works]*fair.Pool
	requests, replies *fair.Pool
}

func newLoad() load {
	l := load{
		turns:    [works]*fair.Pool{Read: fair.NewPool(readTurns), Write: fair.NewPool(writeTurns), Lengthy: fair.NewPool(lengthyTurns)},
		requests: fair.NewPool(requestBytes), replies: fair.NewPool(replyBytes),
	}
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
	turns, patience, party := n.load.turns[work], briefWait, from.Party()
	switch {
	case from.Replayable:
		patience = 0 // it holds a place among the handshakes
	case from.evicts:
		patience = inboundIdle
	case work == Lengthy && !from.Datagram: // whose tries end sooner
		patience = lengthyWait
	}
	if !turns.Await(n.tasks.Context(), party, 1, patience) {
		return ErrBusy
	}
	defer turns.Return(party, 1)
	// Under overload, pages that are built and then shed would take all the time.
	if work != Write && !from.Datagram && !from.evicts && !n.load.replies.HasRoom(party, protocol.PageBytes) {
		return ErrBusy
	}
	answer()
	return nil
}
