package protocol

import (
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

// Write asks the receiver to store a whole entry.
type Write struct {
	Entry *Entry
	// Copy says that the sender only passes it on.
	Copy bool
}

// Leave says that the sender is stopping in good order.
type Leave struct{}

func (f Find) encode(into *pb.Request, _ Scope) {
	into.Call = &pb.Request_Find{Find: &pb.Find{Key: []byte(f.Key)}}
}

func (w Write) encode(into *pb.Request, _ Scope) {
	into.Call = &pb.Request_Write{Write: &pb.Write{Entry: w.Entry.wire(), Copy: w.Copy}}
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
		return Write{entry, call.Write.GetCopy()}, err
	case *pb.Request_Leave:
		return Leave{}, nil
	case *pb.Request_Bundle:
		return decodeBundle(call.Bundle)
	case *pb.Request_Poll:
		return decodePoll(call.Poll)
	default:
		return decodeRepairCall(wire, from)
	}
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
