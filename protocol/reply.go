package protocol

import (
	"errors"
	"strings"
	"unicode"

	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol/pb"
)

const maxRefusal = 300

// Reply answers a Request. Each call fills the fields that it asked for.
type Reply struct {
	// Refusal says why the request was not carried out. After decoding it is
	// short and printable, whatever the peer sent.
	Refusal      string
	Closer       []*kbucket.Contact
	Entries      []*Entry // not verified
	Next         Address  // where the next page starts; empty on the last
	Behind       bool     // the sender has not caught up with its neighbours
	Fingerprints []Fingerprint
	Stamps       []Stamp
	Covered      int // how many of a Fetch's addresses this reply deals with
	Pulled       int // how many entries a Pull brought
	Standing     Standing
	Parts        []*Reply // to as many of a Bundle's calls as fit
	Cursor       uint64   // for the next Poll
	Missed       bool     // changes since a Poll's cursor are not known
	// Shed is never sent. It marks what stands in for the reply of a peer that was too busy.
	Shed bool
	// Pack shortens Closer in a way that only the senders of datagrams know.
	Pack bool
}

// Frame encodes r for a peer in the given scope.
func (r *Reply) Frame(to Scope) []byte {
	closer, packed := to.encodeCloser(r.Closer, r.Pack)
	return frame(&pb.Reply{
		Refusal:      printable(r.Refusal),
		Closer:       closer,
		PackedCloser: packed,
		Entries:      encodeEach(r.Entries, (*Entry).wire),
		Next:         []byte(r.Next),
		Behind:       r.Behind,
		Fingerprints: encodeEach(r.Fingerprints, encodeFingerprint),
		Stamps:       encodeEach(r.Stamps, encodeStamp),
		Covered:      uint32(r.Covered),
		Pulled:       uint32(r.Pulled),
		Standing:     r.Standing.encode(),
		Parts:        encodeParts(r.Parts),
		Cursor:       r.Cursor,
		Missed:       r.Missed,
	})
}

// DecodeReply decodes the body of a frame from a peer in the given scope.
func DecodeReply(body []byte, from Scope) (*Reply, error) {
	var wire pb.Reply
	if err := unmarshal(body, &wire); err != nil {
		return nil, err
	}
	r := &Reply{
		Refusal: printable(wire.GetRefusal()),
		Closer:  from.decodeCloser(wire.GetCloser(), wire.GetPackedCloser()),
		Behind:  wire.GetBehind(),
		Covered: int(min(wire.GetCovered(), MaxAddressBytes)),
		Pulled:  int(wire.GetPulled()),
		Cursor:  wire.GetCursor(),
		Missed:  wire.GetMissed(),
	}
	var errs [6]error
	r.Parts, errs[5] = decodeParts(wire.GetParts())
	r.Entries, errs[0] = decodeEach(wire.GetEntries(), decodeEntry)
	r.Next, errs[1] = decodeCursor(wire.GetNext())
	r.Fingerprints, errs[2] = decodeEach(wire.GetFingerprints(), decodeFingerprint)
	r.Stamps, errs[3] = decodeEach(wire.GetStamps(), decodeStamp)
	r.Standing, errs[4] = decodeStanding(wire.GetStanding())
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	return r, nil
}

func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text[:min(len(text), maxRefusal)])
}

func encodeFingerprint(f Fingerprint) *pb.Fingerprint {
	return &pb.Fingerprint{Count: f.Count, Sum: f.Sum[:]}
}

func decodeFingerprint(wire *pb.Fingerprint) (Fingerprint, error) {
	sum, err := decodeDigest(wire.GetSum())
	return Fingerprint{wire.GetCount(), sum}, err
}

func encodeStamp(s Stamp) *pb.Stamp {
	return &pb.Stamp{Address: []byte(s.Address), Sequence: s.Version.Sequence, Expires: s.Version.Expires, Digest: s.Version.Digest[:], Origin: uint32(s.Origin)}
}

func decodeStamp(wire *pb.Stamp) (Stamp, error) {
	address, addressErr := decodeAddress(wire.GetAddress())
	digest, err := decodeDigest(wire.GetDigest())
	return Stamp{address, Version{wire.GetSequence(), wire.GetExpires(), digest}, kbucket.Subnet(wire.GetOrigin())}, errors.Join(addressErr, err)
}

func decodeDigest(b []byte) (Digest, error) {
	if len(b) != len(Digest{}) {
		return Digest{}, malformed("a digest of %d bytes", len(b))
	}
	return Digest(b), nil
}
