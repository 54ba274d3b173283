package protocol

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/election"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol/pb"
)

const (
	viewFormat = 1
	// MaxRing is the most members that a ring lists. Chance gives rings of 8 to
	// about 40.
	MaxRing = 128
)

// View is the ring that one election runs on.
type View struct {
	Prefix  kbucket.Prefix
	Term    uint64
	Members []*kbucket.Contact // inside Prefix, in order of position
}

// ViewID names a view. The zero ViewID is none, and is below every other.
type ViewID struct {
	Prefix kbucket.Prefix
	Term   uint64
	Hash   uint64
}

// ID returns the view's name.
func (v View) ID() ViewID {
	return ViewID{v.Prefix, v.Term, hashMembers(fmt.Sprint(viewFormat, "/", v.Prefix, "/", v.Term), v.Members)}
}

// Above reports whether v wins over w.
func (v ViewID) Above(w ViewID) bool {
	return cmp.Or(cmp.Compare(v.Term, w.Term), cmp.Compare(v.Hash, w.Hash)) > 0
}

// RosterHash names a list of members.
func RosterHash(members []*kbucket.Contact) uint64 { return hashMembers("roster", members) }

func hashMembers(label string, members []*kbucket.Contact) uint64 {
	h := sha256.New()
	h.Write([]byte(label))
	for _, c := range members {
		h.Write(c.Position()[:])
	}
	return binary.BigEndian.Uint64(h.Sum(nil))
}

// Result is the outcome of an election. Its zero value is none yet.
type Result struct {
	Coordinator      peer.ID
	Phases, Messages int
}

// Survey asks for a server's Standing, and the servers closest to the sender.
type Survey struct{}

// Elect proposes a view. It may also carry a token of that view's election, or
// its result on the way round the ring.
type Elect struct {
	View   View
	Token  *election.Token
	Result Result
}

// Beat renews the sender's lease as coordinator, or gives it up.
type Beat struct {
	View       ViewID
	Result     Result // without the coordinator, who is the sender
	RosterHash uint64
	Roster     []*kbucket.Contact // the present members; only for one that lacks them
	Resign     bool
}

// Standing is a server's place in a ring.
type Standing struct {
	View       ViewID
	Result     Result
	Lease      time.Duration // what is left of it; zero if the view has ended
	RosterHash uint64
}

func (Survey) encode(into *pb.Request, _ Scope) {
	into.Call = &pb.Request_Survey{Survey: &pb.Survey{}}
}

func (e Elect) encode(into *pb.Request, to Scope) {
	wire := &pb.Elect{
		Format: viewFormat, Prefix: encodeRange(e.View.Prefix), Term: e.View.Term,
		Members: to.encodePeers(e.View.Members), Result: e.Result.encode(),
	}
	if t := e.Token; t != nil {
		wire.Token = &pb.Token{Phase: t.Phase, Id: t.ID, Hop: t.Hop, Unique: t.Unique}
	}
	into.Call = &pb.Request_Elect{Elect: wire}
}

func (b Beat) encode(into *pb.Request, to Scope) {
	into.Call = &pb.Request_Beat{Beat: &pb.Beat{
		View: b.View.encode(), Result: b.Result.encode(), RosterHash: b.RosterHash, Roster: to.encodePeers(b.Roster), Resign: b.Resign,
	}}
}

func (v ViewID) encode() *pb.ViewID {
	return &pb.ViewID{Prefix: encodeRange(v.Prefix), Term: v.Term, Hash: v.Hash}
}

func (r Result) encode() *pb.Result {
	if r == (Result{}) {
		return nil
	}
	return &pb.Result{Coordinator: []byte(r.Coordinator), Phases: uint32(r.Phases), Messages: uint32(r.Messages)}
}

func (s Standing) encode() *pb.Standing {
	if s == (Standing{}) {
		return nil
	}
	return &pb.Standing{View: s.View.encode(), Result: s.Result.encode(), LeaseMs: uint32(s.Lease.Milliseconds()), RosterHash: s.RosterHash}
}

func decodeRingCall(wire *pb.Request, from Scope) (Call, error) {
	switch call := wire.GetCall().(type) {
	case *pb.Request_Survey:
		return Survey{}, nil
	case *pb.Request_Elect:
		return decodeElect(call.Elect, from)
	case *pb.Request_Beat:
		view, viewErr := decodeViewID(call.Beat.GetView())
		result, resultErr := decodeResult(call.Beat.GetResult())
		roster, err := decodeMembers(call.Beat.GetRoster(), view.Prefix, from)
		return Beat{view, result, call.Beat.GetRosterHash(), roster, call.Beat.GetResign()}, errors.Join(viewErr, resultErr, err)
	default:
		return nil, malformed("unknown request")
	}
}

func decodeElect(wire *pb.Elect, from Scope) (Call, error) {
	if wire.GetFormat() != viewFormat {
		return nil, malformed("view format %d is unknown", wire.GetFormat())
	}
	prefix, prefixErr := decodeRange(wire.GetPrefix())
	result, resultErr := decodeResult(wire.GetResult())
	members, err := decodeMembers(wire.GetMembers(), prefix, from)
	e := Elect{View: View{prefix, wire.GetTerm(), members}, Result: result}
	if t := wire.GetToken(); t != nil {
		e.Token = &election.Token{View: e.View.ID().Hash, Phase: t.GetPhase(), ID: t.GetId(), Hop: t.GetHop(), Unique: t.GetUnique()}
	}
	return e, errors.Join(prefixErr, resultErr, err)
}

func decodeMembers(wire [][]byte, prefix kbucket.Prefix, from Scope) ([]*kbucket.Contact, error) {
	if len(wire) > MaxRing {
		return nil, malformed("a ring of %d", len(wire))
	}
	members, err := decodeEach(wire, from.decodePeer)
	for i, c := range members {
		if !prefix.Contains(c.Position()) || i > 0 && bytes.Compare(members[i-1].Position()[:], c.Position()[:]) >= 0 {
			return nil, malformed("a ring's members are out of order, or outside its prefix")
		}
	}
	return members, err
}

func decodeViewID(wire *pb.ViewID) (ViewID, error) {
	prefix, err := decodeRange(wire.GetPrefix())
	return ViewID{prefix, wire.GetTerm(), wire.GetHash()}, err
}

func decodeResult(wire *pb.Result) (r Result, err error) {
	r.Phases, r.Messages = int(wire.GetPhases()), int(wire.GetMessages())
	if len(wire.GetCoordinator()) > 0 {
		r.Coordinator, err = decodePeerID(wire.GetCoordinator())
	}
	return r, err
}

func decodeStanding(wire *pb.Standing) (Standing, error) {
	view, viewErr := decodeViewID(wire.GetView())
	result, err := decodeResult(wire.GetResult())
	return Standing{view, result, time.Duration(wire.GetLeaseMs()) * time.Millisecond, wire.GetRosterHash()}, errors.Join(viewErr, err)
}
