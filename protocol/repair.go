package protocol

import (
	"encoding/binary"
	"errors"

	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol/pb"
)

const (
	// MaxRanges is how many ranges one Compare may name.
	MaxRanges = 64
	// MaxAddressBytes is how many bytes of addresses one Fetch or Have may carry.
	MaxAddressBytes = 64 << 10
)

// Compare asks for the fingerprint of each range.
type Compare struct{ Ranges []kbucket.Prefix }

// List asks for a page of the stamps in a range.
type List struct {
	Range kbucket.Prefix
	After Address
}

// Fetch asks for whole entries. The reply covers as many addresses as fit.
type Fetch struct{ Addresses []Address }

// Have asks for the stamp of each address, with the zero Version for none.
type Have struct{ Addresses []Address }

// Pull asks the receiver to fetch what it lacks of some ranges.
type Pull struct{ Sources []Source }

// Source is a server, and the ranges to get from it.
type Source struct {
	From   *kbucket.Contact
	Ranges []kbucket.Prefix
}

// Report asks a ring's member for one fingerprint for each member of the
// roster, over the keys that both should hold.
type Report struct{ RosterHash uint64 }

func (c Compare) encode(into *pb.Request, _ Scope) {
	into.Call = &pb.Request_Compare{Compare: &pb.Compare{Ranges: encodeEach(c.Ranges, encodeRange)}}
}

func (l List) encode(into *pb.Request, _ Scope) {
	into.Call = &pb.Request_List{List: &pb.List{Range: encodeRange(l.Range), After: []byte(l.After)}}
}

func (f Fetch) encode(into *pb.Request, _ Scope) {
	into.Call = &pb.Request_Fetch{Fetch: &pb.Fetch{Addresses: encodeEach(f.Addresses, encodeAddress)}}
}

func (h Have) encode(into *pb.Request, _ Scope) {
	into.Call = &pb.Request_Have{Have: &pb.Have{Addresses: encodeEach(h.Addresses, encodeAddress)}}
}

func (p Pull) encode(into *pb.Request, to Scope) {
	into.Call = &pb.Request_Pull{Pull: &pb.Pull{Sources: encodeEach(p.Sources, func(s Source) *pb.Pull_Source {
		return &pb.Pull_Source{From: to.encodePeer(s.From), Ranges: encodeEach(s.Ranges, encodeRange)}
	})}}
}

func (r Report) encode(into *pb.Request, _ Scope) {
	into.Call = &pb.Request_Report{Report: &pb.Report{RosterHash: r.RosterHash}}
}

func decodeRepairCall(wire *pb.Request, from Scope) (Call, error) {
	switch call := wire.GetCall().(type) {
	case *pb.Request_Compare:
		if len(call.Compare.GetRanges()) > MaxRanges {
			return nil, malformed("more than %d ranges", MaxRanges)
		}
		ranges, err := decodeEach(call.Compare.GetRanges(), decodeRange)
		return Compare{ranges}, err
	case *pb.Request_List:
		r, rangeErr := decodeRange(call.List.GetRange())
		after, err := decodeCursor(call.List.GetAfter())
		return List{r, after}, errors.Join(rangeErr, err)
	case *pb.Request_Fetch:
		addresses, err := decodeEach(call.Fetch.GetAddresses(), decodeAddress)
		return Fetch{addresses}, err
	case *pb.Request_Have:
		addresses, err := decodeEach(call.Have.GetAddresses(), decodeAddress)
		return Have{addresses}, err
	case *pb.Request_Pull:
		sources, err := decodeEach(call.Pull.GetSources(), func(s *pb.Pull_Source) (Source, error) {
			contact, contactErr := from.decodePeer(s.GetFrom())
			ranges, err := decodeEach(s.GetRanges(), decodeRange)
			return Source{contact, ranges}, errors.Join(contactErr, err)
		})
		return Pull{sources}, err
	case *pb.Request_Report:
		return Report{call.Report.GetRosterHash()}, nil
	default:
		return decodeRingCall(wire, from)
	}
}

func encodeAddress(a Address) []byte { return []byte(a) }

func encodeRange(r kbucket.Prefix) *pb.Range {
	first := r.First()
	return &pb.Range{Bits: binary.BigEndian.Uint64(first[:]), Length: uint32(r.Len())}
}

func decodeRange(wire *pb.Range) (kbucket.Prefix, error) {
	if wire.GetLength() > kbucket.MaxPrefixBits {
		return kbucket.Prefix{}, malformed("a range of %d bits", wire.GetLength())
	}
	var first kbucket.Position
	binary.BigEndian.PutUint64(first[:], wire.GetBits())
	return first.Prefix(int(wire.GetLength())), nil
}
