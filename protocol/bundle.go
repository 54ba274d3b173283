package protocol

import (
	"errors"

	"github.com/ringkad/ringkad/protocol/pb"
)

const (
	// MaxBundle is how many calls one Bundle may hold.
	MaxBundle = 1024
	// bundleBytes leaves room in a request for the sender's addresses.
	bundleBytes = MaxRequest - 4<<10
	// callBytes covers what a call takes beside its keys or its entry.
	callBytes = 24
)

// Bundle is many Reads and Writes in one request. The reply has a part for each,
// as far as they fit, and names the servers around the receiver.
type Bundle struct{ Calls []Call }

// FillBundle returns a bundle of as many of the calls as fit, and at least one.
func FillBundle(calls []Call) Bundle {
	n := 0
	for size := 0; n < min(len(calls), MaxBundle); n++ {
		switch call := calls[n].(type) {
		case Read:
			size += len(call.Key) + len(call.Subkey) + len(call.Publisher)
		case Write:
			size += call.Entry.Size()
		}
		if size += callBytes; size > bundleBytes && n > 0 {
			break
		}
	}
	return Bundle{calls[:n]}
}

func (b Bundle) encode(into *pb.Request, to Scope) {
	var frames []byte
	for _, call := range b.Calls {
		frames = append(frames, Request{Call: call}.Frame(to)...)
	}
	into.Call = &pb.Request_Bundle{Bundle: frames}
}

func decodeBundle(frames []byte) (Call, error) {
	calls, err := decodeFrames(frames, func(body []byte) (Call, error) {
		var wire pb.Request
		if err := unmarshal(body, &wire); err != nil {
			return nil, err
		} else if wire.GetWrite() == nil && (wire.GetRead() == nil || wire.GetRead().GetSpan() != nil) {
			return nil, malformed("a bundle holds only reads of one subkey, and writes")
		}
		return decodeCall(&wire, Public)
	})
	return Bundle{calls}, err
}

func encodeParts(parts []*Reply) (frames []byte) {
	for _, part := range parts {
		frames = append(frames, frame(&pb.Reply{
			Refusal: printable(part.Refusal), Entries: encodeEach(part.Entries, (*Entry).wire), Next: []byte(part.Next), Behind: part.Behind,
		})...)
	}
	return frames
}

func decodeParts(frames []byte) ([]*Reply, error) {
	return decodeFrames(frames, func(body []byte) (*Reply, error) {
		var wire pb.Reply
		err := unmarshal(body, &wire)
		entries, entriesErr := decodeEach(wire.GetEntries(), decodeEntry)
		next, nextErr := decodeCursor(wire.GetNext())
		return &Reply{Refusal: printable(wire.GetRefusal()), Entries: entries, Next: next, Behind: wire.GetBehind()}, errors.Join(err, entriesErr, nextErr)
	})
}

func decodeFrames[T any](frames []byte, decode func(body []byte) (T, error)) ([]T, error) {
	var bodies [][]byte
	for len(frames) > 0 {
		body, rest, err := CutFrame(frames)
		if err != nil {
			return nil, err
		} else if len(bodies) == MaxBundle {
			return nil, malformed("a bundle of more than %d", MaxBundle)
		}
		bodies, frames = append(bodies, body), rest
	}
	return decodeEach(bodies, decode)
}
