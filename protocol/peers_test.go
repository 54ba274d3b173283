package protocol

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	ma "github.com/multiformats/go-multiaddr"
	"google.golang.org/protobuf/proto"

	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol/pb"
)

func scopedAddrs() map[string]Scope {
	return map[string]Scope{
		"/ip4/8.8.8.8/udp/1/quic-v1": Public, "/ip6/2001:db8::1/udp/2/quic-v1": Public, "/ip4/8.8.4.4/udp/3/quic-v1": Public,
		"/ip4/10.1.2.3/udp/4/quic-v1": LAN, "/ip4/100.64.0.1/udp/5/quic-v1": LAN, "/ip6/fe80::1/udp/6/quic-v1": LAN,
		"/ip6/::ffff:127.0.0.1/udp/7/quic-v1": Loopback, "/ip4/0.0.0.0/udp/8/quic-v1": Loopback, "/ip6/::1/udp/9/quic-v1": Loopback,
		"/ip4/169.254.1.1/tcp/1": LAN, "/dns4/a.localhost/tcp/1": LAN, "/dns4/example.com/tcp/1": Public, "/ip6zone/lo/ip6/::1/tcp/1": Loopback,
	}
}

func randomContacts(random *rand.Rand) (contacts []*kbucket.Contact) {
	var texts []string
	for text := range scopedAddrs() {
		texts = append(texts, text)
	}
	slices.Sort(texts)
	for range kbucket.K {
		var addrs []ma.Multiaddr
		for _, i := range random.Perm(len(texts))[:random.IntN(8)] {
			addrs = append(addrs, ma.StringCast(texts[i]))
		}
		id := IDOf(fmt.Appendf(nil, "%032x", random.Uint64()))
		contacts = append(contacts, kbucket.NewContact(id, addrs).WithDatagrams(random.IntN(4) > 0))
	}
	return contacts
}

func TestScopesOfAddresses(t *testing.T) {
	for text, want := range scopedAddrs() {
		addr := ma.StringCast(text)
		if got := ScopeOf(addr); got != want || !want.carries(addr.Bytes()) || want > Public && (want-1).carries(addr.Bytes()) {
			t.Errorf("%s has scope %d, want %d", text, got, want)
		}
	}
}

func TestPeersAgreeWithTheGeneratedCodec(t *testing.T) {
	for _, c := range randomContacts(rand.New(rand.NewPCG(1, 0))) {
		want, err := proto.Marshal(&pb.Peer{Id: []byte(c.ID()), Addrs: slices.Collect(c.RawAddrs()), Datagrams: c.Datagrams()})
		if err != nil || !bytes.Equal(MarshalContact(c), want) {
			t.Fatalf("%v encodes differently: %v", c.AddrInfo(), err)
		}
		if got, err := UnmarshalContact(append(want, 0x18, 0x01)); err != nil || got.ID() != c.ID() || !got.SameAddrs(c) {
			t.Fatalf("%v decodes differently: %v", c.AddrInfo(), err)
		}
	}
}

func TestPackingChangesNothingButTheOrder(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		contacts, to, from := randomContacts(random), Scope(random.IntN(3)), Scope(random.IntN(3))
		var frames [2][]byte
		for i, pack := range []bool{false, true} {
			got, err := DecodeReply(body(t, (&Reply{Closer: contacts, Pack: pack}).Frame(to)), from)
			if err != nil || len(got.Closer) != len(contacts) {
				t.Fatalf("seed %d: %v", seed, err)
			}
			slices.SortFunc(got.Closer, func(a, b *kbucket.Contact) int { return cmp.Compare(a.ID(), b.ID()) })
			frames[i] = got.Frame(Loopback)
		}
		if !bytes.Equal(frames[0], frames[1]) {
			t.Fatalf("seed %d: the packed list differs", seed)
		}
	}
}
