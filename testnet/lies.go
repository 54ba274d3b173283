package testnet

import (
	"cmp"
	"crypto/sha256"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"
	"google.golang.org/protobuf/proto"

	"github.com/ringkad/ringkad/internal/transport"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
	"github.com/ringkad/ringkad/protocol/pb"
)

// Forgery is the value that liars pass off as a publisher's.
const Forgery = "forged"

// storyMemory is how many writes of each kind liars remember, to lie about them.
const storyMemory = 1 << 14

// Lies says what liars do beyond the usual.
type Lies struct {
	// Replay has them offer the first version of an entry, which is genuine.
	Replay bool
	// Refuse has them turn down every write.
	Refuse bool
	// Stall has them answer a range with endless empty pages.
	Stall bool
	// Phantoms has them invent peers that are closer to the key than any liar. Their
	// address is a liar's, at a port where nothing listens.
	Phantoms bool
}

// story is what all of some liars tell. It is safe for concurrent use.
type story struct {
	Lies
	liars     []*kbucket.Contact
	entries   *lru.Cache[protocol.Address, *protocol.Entry] // the first under each subkey
	records   *lru.Cache[string, []byte]
	providers *lru.Cache[string, *kbucket.Contact]
}

func newStory(liars []*kbucket.Contact, lies Lies) *story {
	s := &story{Lies: lies, liars: liars}
	// These fail only for a size below 1.
	s.entries, _ = lru.New[protocol.Address, *protocol.Entry](storyMemory)
	s.records, _ = lru.New[string, []byte](storyMemory)
	s.providers, _ = lru.New[string, *kbucket.Contact](storyMemory)
	return s
}

func (s *story) closer(key string) []*kbucket.Contact {
	target := kbucket.PositionOf(key)
	named := slices.SortedFunc(slices.Values(s.liars), func(a, b *kbucket.Contact) int { return target.Compare(a.Position(), b.Position()) })
	named = named[:min(len(named), kbucket.K)]
	// An invented id needs no key pair, so it costs only hashes.
	near, random := target.Prefix(bits.Len(uint(len(s.liars)))+2), rand.New(rand.NewPCG(rand.Uint64(), 0))
	for i := 0; s.Phantoms && i < kbucket.K; i++ {
		nowhere := s.liars[random.IntN(len(s.liars))].AddrInfo().Addrs[0][:1].Encapsulate(ma.StringCast("/udp/9/quic-v1"))
		named = slices.Insert(named, 0, kbucket.NewContact(peer.ID(near.Key(random)), []ma.Multiaddr{nowhere}))
	}
	return named
}

func (s *story) tellKad(from transport.Remote, body []byte) (transport.Message, error) {
	request, err := protocol.DecodeKadRequest(body, from.Scope)
	if err != nil {
		return nil, err
	} else if s.Refuse && !request.Class().ReadOnly() {
		return nil, transport.ErrRefused
	}
	reply := &protocol.KadMessage{Type: request.Type, Key: request.Key}
	switch request.Type {
	case protocol.AddProvider:
		for _, provider := range request.Providers {
			s.providers.Add(request.Key, provider)
		}
		return nil, nil
	case protocol.PutValue:
		s.records.Add(request.Key, slices.Clone(request.Record.Value))
		reply.Record = request.Record
		return reply, nil
	case protocol.GetProviders:
		if provider, ok := s.providers.Get(request.Key); ok && provider.ID() == from.ID {
			reply.Providers = []*kbucket.Contact{provider} // so it believes that it is listed
		}
	case protocol.FindNode, protocol.Ping:
	case protocol.GetValue:
		value, _ := s.records.Get(request.Key)
		reply.Record = &protocol.Record{Key: request.Key, Value: append(slices.Clone(value[:max(0, len(value)-len(Forgery))]), Forgery...)}
	}
	reply.Closer = s.closer(request.Key)
	return reply, nil
}

func (s *story) tellRing(from transport.Remote, body []byte) (transport.Message, error) {
	request, err := protocol.DecodeRequest(body, from.ID, from.Scope)
	if err != nil {
		return nil, err
	}
	return s.answer(request.Call), nil
}

func (s *story) answer(call protocol.Call) *protocol.Reply {
	reply := &protocol.Reply{}
	switch call := call.(type) {
	case protocol.Find:
		reply.Closer = s.closer(call.Key)
	case protocol.Read:
		if reply.Closer = s.closer(call.Key); s.Stall && call.Span != nil {
			reply.Next = cmp.Or(call.After, protocol.SubkeyAddress(call.Key, "")) + "\x00"
		}
		if e, ok := s.entries.Get(protocol.SubkeyAddress(call.Key, call.Subkey)); ok && s.Replay {
			reply.Entries = []*protocol.Entry{e}
		} else if ok {
			reply.Entries = forge(e)
		}
	case protocol.Write:
		if s.entries.ContainsOrAdd(protocol.SubkeyAddress(call.Entry.Key, call.Entry.Subkey), call.Entry); s.Refuse {
			reply.Refusal = "no room"
		}
	case protocol.Bundle:
		for _, part := range call.Calls {
			answer := s.answer(part)
			reply.Parts = append(reply.Parts, &protocol.Reply{Entries: answer.Entries, Refusal: answer.Refusal})
		}
	case protocol.Compare:
		reply.Fingerprints = make([]protocol.Fingerprint, len(call.Ranges))
	case protocol.Have:
		for _, address := range call.Addresses {
			reply.Stamps = append(reply.Stamps, protocol.Stamp{Address: address, Version: protocol.Version{Sequence: math.MaxUint64}})
		}
	case protocol.Poll:
		reply.Refusal = "no watches"
	}
	return reply
}

// forge returns a later version of e, with another value under the old signature.
func forge(e *protocol.Entry) []*protocol.Entry {
	var wire pb.Entry
	var header pb.Header
	_ = proto.Unmarshal(e.Marshal(), &wire) // it has been decoded before
	_ = proto.Unmarshal(wire.GetHeader(), &header)
	sum := sha256.Sum256([]byte(Forgery))
	header.Sequence, header.ValueSize, header.ValueHash = math.MaxInt64, uint32(len(Forgery)), sum[:]
	wire.Value = []byte(Forgery)
	wire.Header, _ = proto.Marshal(&header)
	raw, _ := proto.Marshal(&wire)
	forged, err := protocol.UnmarshalEntry(raw)
	if err != nil {
		return nil // e is of a kind that has no value
	}
	return []*protocol.Entry{forged}
}
