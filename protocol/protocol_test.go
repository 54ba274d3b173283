package protocol

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"
	"google.golang.org/protobuf/proto"

	"github.com/ringkad/ringkad/election"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol/pb"
)

func epoch() time.Time { return time.Unix(1_700_000_000, 0) }

func testKey() crypto.PrivKey {
	key, _, _ := crypto.GenerateEd25519Key(rand.NewChaCha8([32]byte{}))
	return key
}

func testEntry(tb testing.TB, value string) *Entry {
	tb.Helper()
	e, err := Sign(DefaultSwarm, testKey(), Succeed(Header{}, Value, "k", "s", time.Hour, epoch()), []byte(value))
	if err != nil {
		tb.Fatal(err)
	}
	return e
}

func testContact() *kbucket.Contact {
	id, _ := peer.IDFromPrivateKey(testKey())
	return kbucket.NewContact(id, []ma.Multiaddr{
		ma.StringCast("/ip4/127.0.0.1/tcp/1"), ma.StringCast("/ip4/192.168.1.1/tcp/1"), ma.StringCast("/ip4/8.8.8.8/tcp/1"),
	})
}

func body(tb testing.TB, frame []byte) []byte {
	tb.Helper()
	b, err := ReadFrame(bufio.NewReader(bytes.NewReader(frame)), MaxKadReply)
	if err != nil {
		tb.Fatal(err)
	}
	return b
}

func testCalls(tb testing.TB) []Call {
	tb.Helper()
	e := testEntry(tb, "v")
	half := e.Address().Position().Prefix(1)
	view := View{Term: 1, Members: []*kbucket.Contact{testContact()}}
	return []Call{
		Find{"k"}, Read{"k", "s", e.Publisher, e.Address(), true, []uint64{1, 2}, nil}, Write{e, true}, Compare{[]kbucket.Prefix{{}, half}},
		List{half, e.Address()}, Fetch{[]Address{e.Address()}}, Leave{}, Have{[]Address{e.Address()}},
		Pull{[]Source{{testContact(), []kbucket.Prefix{half}}}}, Report{7}, Survey{},
		Elect{view, &election.Token{View: view.ID().Hash, Phase: 1, ID: 2, Hop: 3, Unique: true}, Result{e.Publisher, 1, 2}},
		Beat{view.ID(), Result{Phases: 1, Messages: 2}, 7, view.Members, true},
		Read{Key: "k", Span: &Span{"a", "b", true, 3}}, Bundle{[]Call{Read{Key: "k"}, Write{e, false}}}, Poll{[]KeyTag{1, 2}, 3},
	}
}

func testReply(tb testing.TB) *Reply {
	tb.Helper()
	e := testEntry(tb, "v")
	return &Reply{
		Refusal: "no", Closer: []*kbucket.Contact{testContact()}, Entries: []*Entry{e, e.WithoutValue()}, Next: e.Address(), Behind: true,
		Fingerprints: []Fingerprint{e.digest.Fingerprint()}, Stamps: []Stamp{{e.Address(), e.Version(), 0x0808}}, Covered: 3,
		Pulled: 4, Standing: Standing{ViewID{Term: 1, Hash: 2}, Result{e.Publisher, 1, 2}, time.Second, 7},
		Parts: []*Reply{{}, {Refusal: "no", Entries: []*Entry{e}, Next: e.Address(), Behind: true}}, Cursor: 5, Missed: true,
	}
}

// The frames are those of go-libp2p-kad-dht's encoder. It ends them with a
// field that has no meaning, 50 01, which we leave out.
func TestGoldenKadFrames(t *testing.T) {
	for golden, want := range map[string]KadMessage{
		"07080412016b5001":             {Type: FindNode, Key: "k"},
		"0d12016b1a060a016b1201765001": {Type: PutValue, Key: "k", Record: &Record{"k", []byte("v")}},
	} {
		frame, _ := hex.DecodeString(golden)
		got, err := DecodeKadRequest(body(t, frame), Public)
		if err != nil || !bytes.Equal(got.Frame(Public), want.Frame(Public)) || !bytes.Equal(body(t, want.Frame(Public)), frame[1:len(frame)-2]) {
			t.Errorf("%s decodes to %+v, %v", golden, got, err)
		}
	}
}

// Stored entries must verify for ever, so their bytes must not drift.
func TestGoldenEntry(t *testing.T) {
	const golden = "0a71080110011a016b2201732a240801122075fcc8429ec6832a04f3f01b8a46021863a390b28872e2259ee9de383468964c388080f9c0c1c482034080c08ab7c688e8cb174880f0a7f9a58ae8cb17580162204c94485e0c21ae6c41ce1dfe7b6bfaceea5ab68e40a2476f50208e526f5060801240b8ea6bc89aa4f2b5017f05a1653bd6315698a7be87197c1ca164ed28b19c8947dec422f87ef3962450bcd24522d422e62ec305f964e0ac4d96006633ad2a370a1a0176"
	if got := hex.EncodeToString(testEntry(t, "v").Marshal()); got != golden {
		t.Fatal(got)
	}
}

func TestRequestsAndRepliesRoundTrip(t *testing.T) {
	for _, call := range testCalls(t) {
		frame := Request{testContact(), call}.Frame(Loopback)
		if got, err := DecodeRequest(body(t, frame), testContact().ID(), Loopback); err != nil || !bytes.Equal(got.Frame(Loopback), frame) {
			t.Errorf("%T: %v", call, err)
		}
	}
	frame := testReply(t).Frame(Loopback)
	if got, err := DecodeReply(body(t, frame), Loopback); err != nil || !bytes.Equal(got.Frame(Loopback), frame) {
		t.Error(err)
	}
}

func TestAddressesStayInTheirScope(t *testing.T) {
	message := KadMessage{Type: FindNode, Closer: []*kbucket.Contact{testContact()}}
	for scope, want := range map[Scope]int{Public: 1, LAN: 2, Loopback: 3} {
		for _, pair := range [][2]Scope{{scope, Loopback}, {Loopback, scope}} {
			got, err := DecodeKad(body(t, message.Frame(pair[0])), pair[1])
			if err != nil || len(got.Closer[0].AddrInfo().Addrs) != want {
				t.Errorf("sent to scope %d and read from %d: %v, %v", pair[0], pair[1], got.Closer[0].AddrInfo(), err)
			}
		}
	}
}

func TestNoChangedByteSurvivesVerification(t *testing.T) {
	good := testEntry(t, "value").Marshal()
	for i := range good {
		bad := slices.Clone(good)
		bad[i] ^= 1
		if e, err := UnmarshalEntry(bad); err == nil && e.Whole() && e.Verify(DefaultSwarm) == nil {
			t.Errorf("byte %d can be changed", i)
		}
	}
	if e := testEntry(t, "v"); e.WithoutValue().Verify(DefaultSwarm) != nil || !errors.Is(e.Verify("other"), ErrForged) {
		t.Error("an entry must verify without its value, and only in its own swarm")
	}
}

func TestSignedNonsenseIsRefused(t *testing.T) {
	for name, spoil := range map[string]func(*pb.Header){
		"format": func(h *pb.Header) { h.Format = 2 }, "kind": func(h *pb.Header) { h.Kind = 9 },
		"writer": func(h *pb.Header) { h.Writer = []byte{1} }, "tombstone with a value": func(h *pb.Header) { h.Kind = uint32(Tombstone) },
		"dropped before it expires": func(h *pb.Header) { h.KeepUntil = 1 }, "no key": func(h *pb.Header) { h.Key = nil },
		"long subkey": func(h *pb.Header) { h.Subkey = make([]byte, MaxKey+1) }, "size": func(h *pb.Header) { h.ValueSize = MaxValue + 1 },
	} {
		wire, header := testEntry(t, "v").wire(), &pb.Header{}
		if err := proto.Unmarshal(wire.GetHeader(), header); err != nil {
			t.Fatal(err)
		}
		spoil(header)
		wire.Header = marshal(header)
		if _, err := decodeEntry(wire); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestBadFrames(t *testing.T) {
	read := func(frame []byte) error {
		_, err := ReadFrame(bufio.NewReader(bytes.NewReader(frame)), MaxKadReply)
		return err
	}
	_, padded := DecodeKad(bytes.Repeat([]byte{0x42, 0}, 10_000), Public)
	for i, c := range [][2]error{
		{read(nil), io.EOF},
		{read([]byte{5}), io.ErrUnexpectedEOF},
		{read([]byte{0x80}), io.ErrUnexpectedEOF},
		{read(binary.AppendUvarint(nil, MaxKadReply)), io.ErrUnexpectedEOF},
		{read(binary.AppendUvarint(nil, MaxKadReply+1)), ErrMalformed},
		{padded, ErrMalformed},
	} {
		if !errors.Is(c[0], c[1]) {
			t.Errorf("case %d: got %v, want %v", i, c[0], c[1])
		}
	}
}

func TestRefusalsCannotDriveATerminal(t *testing.T) {
	got, err := DecodeReply(marshal(&pb.Reply{Refusal: "\x1b[2J" + strings.Repeat("é", 1000)}), Public)
	if err != nil || strings.Contains(got.Refusal, "\x1b") || len(got.Refusal) > 2*maxRefusal {
		t.Fatalf("%q, %v", got.Refusal, err)
	}
}

func TestAddressesSortBySubkeyThenPublisher(t *testing.T) {
	subkeys := []string{"", "\x00", "\x00\x00", "\x00\xff", "\x01", "a", "a\x00", "a\x00b", "ab", "\xff"}
	for i, a := range subkeys {
		for _, b := range subkeys[i+1:] {
			first, second := SubkeyAddress("k", a), SubkeyAddress("k", b)
			if first.By("\xff\xff") >= second.By("\x00") || second.By("x").Within(first) {
				t.Errorf("subkey %q does not come cleanly before %q", a, b)
			}
		}
	}
}

// A history of writes by machines with wrong clocks, where a renewal of each
// version may race the write that replaces it.
func TestASuccessorOutranksAndOutlastsAllItReplaces(t *testing.T) {
	for seed := range uint64(200) {
		random, now := rand.New(rand.NewPCG(seed, 0)), epoch()
		var previous Header
		var replaced []Header
		for range 10 {
			now = now.Add(time.Duration(random.Int64N(int64(RenewEvery))))
			clock := now.Add(-time.Duration(random.IntN(2)) * 30 * 24 * time.Hour)
			ttl := []time.Duration{0, time.Second, 100 * time.Hour}[random.IntN(3)]
			next := Succeed(previous, []Kind{Value, Tombstone}[random.IntN(2)], "k", "", ttl, clock)
			if replaced = append(replaced, previous); previous.Renewed && now.Before(previous.Expires.Add(RenewEvery-renewedLife)) {
				replaced = append(replaced, previous.Renew(now))
			}
			for _, old := range replaced {
				if next.Sequence <= old.Sequence || !next.KeepUntil.After(old.Expires) {
					t.Fatalf("seed %d: %+v does not bury %+v", seed, next, old)
				}
			}
			previous = next
		}
	}
}

func FuzzKad(f *testing.F) {
	c := []*kbucket.Contact{testContact()}
	f.Add((&KadMessage{Type: FindNode, Key: "k", Closer: randomContacts(rand.New(rand.NewPCG(1, 0))), Pack: true}).Frame(Loopback))
	f.Add((&KadMessage{Type: GetProviders, Key: "k", Record: &Record{"k", []byte("v")}, Closer: c, Providers: c}).Frame(Loopback))
	fuzzFrames(f, func(b []byte) (*KadMessage, error) { return DecodeKadRequest(b, LAN) })
}

func FuzzRequest(f *testing.F) {
	for _, call := range testCalls(f) {
		f.Add(Request{testContact(), call}.Frame(Loopback))
	}
	fuzzFrames(f, func(b []byte) (Request, error) { return DecodeRequest(b, "sender", LAN) })
}

func FuzzReply(f *testing.F) {
	f.Add(testReply(f).Frame(Loopback))
	fuzzFrames(f, func(b []byte) (*Reply, error) { return DecodeReply(b, LAN) })
}

// fuzzFrames checks that whatever decodes also encodes, to a frame that is stable.
func fuzzFrames[M interface{ Frame(to Scope) []byte }](f *testing.F, decode func([]byte) (M, error)) {
	f.Helper()
	f.Fuzz(func(t *testing.T, frame []byte) {
		b, err := ReadFrame(bufio.NewReader(bytes.NewReader(frame)), MaxReply)
		if err != nil {
			return
		}
		m, err := decode(b)
		if err != nil {
			return
		}
		clean := m.Frame(LAN)
		if again, err := decode(body(t, clean)); err == nil && !bytes.Equal(again.Frame(LAN), clean) {
			t.Fatal("a message changes as it is passed on")
		}
	})
}

func FuzzEntry(f *testing.F) {
	original := testEntry(f, "value")
	f.Add(original.Marshal())
	f.Fuzz(func(t *testing.T, b []byte) {
		e, err := UnmarshalEntry(b)
		if err == nil && e.Publisher == original.Publisher && e.Verify(DefaultSwarm) == nil &&
			(e.Version() != original.Version() || e.Whole() && string(e.Value()) != "value") {
			t.Fatalf("forged %+v", e)
		}
	})
}
