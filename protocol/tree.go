package protocol

import (
	"fmt"

	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol/pb"
)

// MaxNext is how many of the peers in the reply to a step of a walk count.
const MaxNext = 8

// TreeRequest asks a server to see to an errand among the servers that share
// Depth leading bits with it, itself included.
type TreeRequest struct {
	// Errand is nil in a poll, which waits a moment for the errand with the given ID.
	Errand *SignedErrand
	ID     Digest
	Depth  int
	// Walk asks where a random walk could go next.
	Walk bool
}

// Class keeps every request out of first packets, since each may set off others.
func (TreeRequest) Class() Class { return Changing }

// Frame encodes r.
func (r TreeRequest) Frame(Scope) []byte {
	wire := &pb.TreeRequest{Depth: uint32(r.Depth), Walk: r.Walk}
	if r.Errand != nil {
		wire.Errand, wire.Signature = r.Errand.signed, r.Errand.signature
	} else {
		wire.Id = r.ID[:]
	}
	return frame(wire)
}

// DecodeTreeRequest decodes the body of a frame. It sets ID in any request.
func DecodeTreeRequest(body []byte) (TreeRequest, error) {
	var wire pb.TreeRequest
	if err := unmarshal(body, &wire); err != nil {
		return TreeRequest{}, err
	} else if wire.GetDepth() > kbucket.MaxPrefixBits {
		return TreeRequest{}, malformed("a depth of %d bits", wire.GetDepth())
	}
	r := TreeRequest{Depth: int(wire.GetDepth()), Walk: wire.GetWalk()}
	if len(wire.GetId()) == len(r.ID) {
		r.ID = Digest(wire.GetId())
		return r, nil
	}
	errand, err := decodeErrand(wire.GetErrand(), wire.GetSignature())
	if err != nil {
		return TreeRequest{}, err
	}
	r.Errand, r.ID = errand, errand.ID
	return r, nil
}

// Refusal is why a server does not take an errand.
type Refusal uint32

// The refusals.
const (
	Taken     Refusal = iota // it is no refusal
	Stale                    // too old, dated in the future, or already dealt with
	Throttled                // over the origin's rate, or that of all origins
	Unready                  // the server cannot vouch for its table
)

// String returns the reason in words.
func (r Refusal) String() string {
	switch r {
	case Taken:
		return "taken"
	case Stale:
		return "stale"
	case Throttled:
		return "over the rate"
	case Unready:
		return "not joined"
	}
	return fmt.Sprintf("refusal %d", uint32(r))
}

// TreeReply says how far a server has got with an errand.
type TreeReply struct {
	Refusal Refusal
	// Done says that the Tally will not change.
	Done  bool
	Tally Tally
	// Next and Share answer a step of a walk: some random servers, and the share
	// of the keyspace that is nearer to the sender than to any other.
	Next  []*kbucket.Contact
	Share float64
}

// Frame encodes r for a peer in the given scope.
func (r TreeReply) Frame(to Scope) []byte {
	return frame(&pb.TreeReply{Refusal: uint32(r.Refusal), Done: r.Done, Tally: r.Tally.wire(), Next: to.encodePeers(r.Next), Share: r.Share})
}

// DecodeTreeReply decodes the body of a frame.
func DecodeTreeReply(body []byte, from Scope) (TreeReply, error) {
	var wire pb.TreeReply
	if err := unmarshal(body, &wire); err != nil {
		return TreeReply{}, err
	}
	tally, err := decodeTally(wire.GetTally())
	if err != nil {
		return TreeReply{}, err
	}
	return TreeReply{Refusal(wire.GetRefusal()), wire.GetDone(), tally, from.decodePeers(wire.GetNext(), MaxNext), clampAmount(wire.GetShare(), 1)}, nil
}
