package protocol

import (
	"errors"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol/pb"
)

// Request is a message of ringkad's own protocol.
type Request struct {
	// Server is the sender, if it serves too. Only its addresses travel: the
	// connection proves its id.
	Server *kbucket.Contact
	Call   Call
}

// Call is what a Request asks for: Find, Read, Write, and so on.
type Call interface {
	encode(into *pb.Request, to Scope)
}

// Find asks for the servers closest to a key.
type Find struct{ Key string }

// Read asks for the closest servers, and for a page of the entries under a
// key and subkey. Large values are left out.
type Read struct {
	Key, Subkey string
	Publisher   peer.ID // empty for all
	After       Address // the previous page's Next
	NoValues    bool    // leave out small values too
	// Known has the tags of up to MaxKnown servers that the reply need not name.
	Known []uint64
}

// MaxKnown is how many tags of a Read count.
const MaxKnown = 2 * kbucket.K

// Write asks the receiver to store a whole entry.
type Write struct{ Entry *Entry }

// Leave says that the sender is stopping in good order.
type Leave struct{}

// Prefix returns the start of the addresses that r asks for.
func (r Read) Prefix() Address { return SubkeyAddress(r.Key, r.Subkey).By(r.Publisher) }

// Check returns an error if r is outside the limits.
func (r Read) Check() error {
	if len(r.Publisher) > maxPeerID {
		return errors.New("the publisher is too long to be a peer id")
	}
	return CheckKey(r.Key, r.Subkey)
}

func (f Find) encode(into *pb.Request, _ Scope) {
	into.Call = &pb.Request_Find{Find: &pb.Find{Key: []byte(f.Key)}}
}

func (r Read) encode(into *pb.Request, _ Scope) {
	into.Call = &pb.Request_Read{Read: &pb.Read{
		Key: []byte(r.Key), Subkey: []byte(r.Subkey), Publisher: []byte(r.Publisher), After: []byte(r.After), NoValues: r.NoValues, Known: r.Known,
	}}
}

func (w Write) encode(into *pb.Request, _ Scope) {
	into.Call = &pb.Request_Write{Write: &pb.Write{Entry: w.Entry.wire()}}
}

func (Leave) encode(into *pb.Request, _ Scope) {
	into.Call = &pb.Request_Leave{Leave: &pb.Leave{}}
}

// Frame encodes r for a peer in the given scope.
func (r Request) Frame(to Scope) []byte {
	var wire pb.Request
	if r.Server != nil {
		wire.Addrs, wire.Datagrams = to.encodeAddrs(nil, r.Server), r.Server.Datagrams()
	}
	r.Call.encode(&wire, to)
	return frame(&wire)
}

// DecodeRequest decodes the body of a frame from the given peer.
func DecodeRequest(body []byte, sender peer.ID, from Scope) (Request, error) {
	var wire pb.Request
	if err := unmarshal(body, &wire); err != nil {
		return Request{}, err
	}
	call, err := decodeCall(&wire, from)
	if err != nil {
		return Request{}, err
	}
	r := Request{Call: call}
	if len(wire.GetAddrs()) > 0 {
		r.Server = from.decodeContact(sender, wire.GetAddrs(), wire.GetDatagrams())
	}
	return r, nil
}

func decodeCall(wire *pb.Request, from Scope) (Call, error) {
	switch call := wire.GetCall().(type) {
	case *pb.Request_Find:
		return Find{string(call.Find.GetKey())}, nil
	case *pb.Request_Read:
		return decodeRead(call.Read)
	case *pb.Request_Write:
		entry, err := decodeEntry(call.Write.GetEntry())
		if err == nil && !entry.Whole() {
			err = malformed("a write has no value")
		}
		return Write{entry}, err
	case *pb.Request_Leave:
		return Leave{}, nil
	default:
		return decodeRepairCall(wire, from)
	}
}

func decodeRead(wire *pb.Read) (Call, error) {
	after, err := decodeCursor(wire.GetAfter())
	known := wire.GetKnown()[:min(len(wire.GetKnown()), MaxKnown)]
	r := Read{string(wire.GetKey()), string(wire.GetSubkey()), peer.ID(wire.GetPublisher()), after, wire.GetNoValues(), known}
	if err := r.Check(); err != nil {
		return nil, malformed("%v", err)
	}
	return r, err
}

func encodeEach[T, W any](items []T, encode func(T) W) []W {
	wire := make([]W, len(items))
	for i, item := range items {
		wire[i] = encode(item)
	}
	return wire
}

func decodeEach[W, T any](wire []W, decode func(W) (T, error)) ([]T, error) {
	var items []T
	for _, w := range wire {
		item, err := decode(w)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}
