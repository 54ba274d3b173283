package protocol

import (
	"errors"
	"fmt"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol/pb"
)

// MaxKnown is how many tags of a Read count.
const MaxKnown = 2 * kbucket.K

// Read asks for the closest servers, and for a page of the entries under a
// key and subkey. Large values are left out.
type Read struct {
	Key, Subkey string
	Publisher   peer.ID // empty for all
	After       Address // the previous page's Next
	NoValues    bool    // leave out small values too
	// Known has the tags of up to MaxKnown servers that the reply need not name.
	Known []uint64
	// Span, if set, takes the place of Subkey.
	Span *Span
}

// Span is the subkeys from From up to, but without, To. An empty To is no bound.
type Span struct {
	From, To string
	Reverse  bool
	// Page bounds the entries in a reply. Zero is as many as fit.
	Page int
}

// Covers reports whether r asks for e, on any page.
func (r Read) Covers(e *Entry) bool {
	if e.Key != r.Key || r.Publisher != "" && e.Publisher != r.Publisher {
		return false
	} else if r.Span == nil {
		return e.Subkey == r.Subkey
	}
	return e.Subkey >= r.Span.From && (r.Span.To == "" || e.Subkey < r.Span.To)
}

// Reverse reports whether r goes from high addresses to low ones.
func (r Read) Reverse() bool { return r.Span != nil && r.Span.Reverse }

// Precedes reports whether a comes before b in r's order. Empty is before all.
func (r Read) Precedes(a, b Address) bool {
	return b != "" && a != b && (a == "" || a < b != r.Reverse())
}

// Interval returns where the entries lie that r has yet to get. For a Span it
// has those of all publishers.
func (r Read) Interval() Interval {
	in := Interval{Prefix: SubkeyAddress(r.Key, r.Subkey).By(r.Publisher), Reverse: r.Reverse()}
	if r.Span != nil {
		in.Prefix, in.From = in.Prefix.OfKey(), SubkeyAddress(r.Key, r.Span.From)
		if r.Span.To != "" {
			in.To = SubkeyAddress(r.Key, r.Span.To)
		}
	}
	switch {
	case r.After == "":
	case !in.Reverse:
		in.From = max(in.From, r.After+"\x00")
	case in.To == "" || r.After < in.To:
		in.To = r.After
	}
	return in
}

// Check returns an error if r is outside the limits.
func (r Read) Check() error {
	if len(r.Publisher) > maxPeerID {
		return errors.New("the publisher is too long to be a peer id")
	}
	// One byte more makes a bound that lies just past the longest subkey.
	if r.Span != nil && max(len(r.Span.From), len(r.Span.To)) > MaxKey+1 {
		return fmt.Errorf("a bound is longer than any subkey, which has at most %d bytes (1 KiB)", MaxKey)
	}
	return CheckKey(r.Key, r.Subkey)
}

func (r Read) encode(into *pb.Request, _ Scope) {
	wire := &pb.Read{
		Key: []byte(r.Key), Subkey: []byte(r.Subkey), Publisher: []byte(r.Publisher), After: []byte(r.After), NoValues: r.NoValues, Known: r.Known,
	}
	if s := r.Span; s != nil {
		wire.Span = &pb.Span{From: []byte(s.From), To: []byte(s.To), Reverse: s.Reverse, Page: uint32(min(s.Page, PageBytes))}
	}
	into.Call = &pb.Request_Read{Read: wire}
}

func decodeRead(wire *pb.Read) (Call, error) {
	after, err := decodeCursor(wire.GetAfter())
	known := wire.GetKnown()[:min(len(wire.GetKnown()), MaxKnown)]
	r := Read{string(wire.GetKey()), string(wire.GetSubkey()), peer.ID(wire.GetPublisher()), after, wire.GetNoValues(), known, nil}
	if s := wire.GetSpan(); s != nil {
		r.Span = &Span{string(s.GetFrom()), string(s.GetTo()), s.GetReverse(), int(min(s.GetPage(), PageBytes))}
	}
	if err := r.Check(); err != nil {
		return nil, malformed("%v", err)
	}
	return r, err
}
