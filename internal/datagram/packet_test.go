package datagram

import (
	"bytes"
	"encoding/hex"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/flynn/noise"
	"github.com/libp2p/go-libp2p/core/crypto"

	"github.com/ringkad/ringkad/protocol"
)

func testKey(seed byte) crypto.PrivKey {
	key, _, _ := crypto.GenerateEd25519Key(rand.NewChaCha8([32]byte{seed}))
	return key
}

func testIdentity(tb testing.TB, seed byte) *identity {
	tb.Helper()
	i, err := newIdentity(testKey(seed), protocol.DefaultSwarm)
	check(tb, err)
	return i
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

const testSession = 0x0102030405060708

// transcript is one packet of each kind, from fixed keys.
func transcript(tb testing.TB) [][]byte {
	tb.Helper()
	client, server, random := testIdentity(tb, 1), testIdentity(tb, 2), rand.NewChaCha8([32]byte{3})
	request := message{call: 7, try: 1, service: 2, body: []byte("ping")}
	opening, open, err := client.open(testSession, server.id, request, openBytes+8, random)
	check(tb, err)
	accepting, from, got, err := server.readOpen(open, random)
	if err != nil || from != client.id || !bytes.Equal(got.append(nil), request.append(nil)) {
		tb.Fatal(from, got, err)
	}
	reply, tokens := request.answer(statusAnswered, []byte("pong")), secrets{[]byte("secret")}
	accept, serverKeys, err := accepting.accept(tokens.reset(testSession), reply)
	check(tb, err)
	clientKeys, _, _, err := opening.readAccept(accept)
	check(tb, err)
	return [][]byte{
		open.append(nil), accept.append(nil),
		clientKeys.seal(nil, packet{kind: kindRequest, session: testSession, counter: 5}, request),
		serverKeys.seal(nil, packet{kind: kindReply, session: testSession, counter: 6}, reply),
		packet{kind: kindCookie, session: testSession, token: token([]byte("sixteen byte tok"))}.append(nil),
		packet{kind: kindReset, session: testSession, token: tokens.reset(testSession)}.append(nil),
	}
}

func TestGoldenPackets(t *testing.T) {
	golden := []string{
		"08010203040506070800000000000000000000000000000000fde7ea2b184f606115bffb16ddf25b55d4c9e164d6fe807281572e210d701422a8154b4ee16f6350ecd2140c195bf54fb4ff94c1a2fa0204dc73529b59009b5a4a09c20a350960a7021bd4893a147dc2e9ac1fdfff2097e45b663a14feceaa0daff481f17b30aa716fccf3d6c342a25dffa7687a6af18e9647507b7e74f56a19c8e43755f3c9fe463cae865226fc15082d",
		"09010203040506070821fc99c267c4c621691c175614c7ffa896ab0079f985e7bc284217b1bd24396f637aab405eb956ae403db2ae3a4a13c3fcdbae9d123e3630349c16bff75bbc6745435470a670f5851c3322",
		"0a01020304050607080000000000000005f765d940687cf09b90e5b79a7adeeba42e7364d22d8fe20a2bfaac",
		"0b0102030405060708000000000000000652561f4afa8c62f2f65e0ab096bbbd570edcca7bc7753b0fb86181",
		"0c01020304050607087369787465656e206279746520746f6b",
		"0d01020304050607088820d8f3be8c9c6c43ddf9e003918360",
	}
	for i, b := range transcript(t) {
		if got := hex.EncodeToString(b); got != golden[i] {
			t.Errorf("packet %d is %q,", i, got)
		}
	}
}

// The other side here is the library alone, with its own X25519, and follows only
// what the manual says.
func TestHandshakeIsPlainNoiseIK(t *testing.T) {
	client, server, packets := testIdentity(t, 1), testIdentity(t, 2), transcript(t)
	static, err := staticOf(server.id)
	check(t, err)
	state, err := noise.NewHandshakeState(noise.Config{
		CipherSuite: noise.NewCipherSuite(noise.DH25519, noise.CipherChaChaPoly, noise.HashSHA256), Pattern: noise.HandshakeIK,
		Prologue:      []byte("ringkad datagram 1\x00ringkad\x00\x01\x02\x03\x04\x05\x06\x07\x08" + server.id),
		StaticKeypair: noise.DHKey{Private: server.static.Bytes(), Public: static},
	})
	check(t, err)
	payload, _, _, err := state.ReadMessage(nil, packets[0][25:])
	if want := string(client.id[6:]) + "\x00\x0b" + "\x00\x00\x00\x07\x01\x02\x00ping" + "\x00\x00\x00\x00"; err != nil || string(payload) != want {
		t.Fatalf("got %q, %v", payload, err)
	}
}

func TestFirstPacketIsBoundToBothIdentities(t *testing.T) {
	client, server, random := testIdentity(t, 1), testIdentity(t, 2), rand.NewChaCha8([32]byte{})
	impostor, otherSwarm := *testIdentity(t, 3), *client
	impostor.id, otherSwarm.swarm = client.id, "other"
	negated := []byte(server.id)
	negated[len(negated)-1] ^= 0x80 // the same X25519 key
	for name, attempt := range map[string]struct {
		from *identity
		to   []byte
	}{"impostor": {&impostor, []byte(server.id)}, "other swarm": {&otherSwarm, []byte(server.id)}, "other id": {client, negated}} {
		_, open, err := attempt.from.open(testSession, protocol.IDOf(attempt.to[6:]), message{}, 0, random)
		check(t, err)
		if _, _, _, err := server.readOpen(open, random); err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
	if _, err := staticOf(protocol.IDOf(append([]byte{1}, make([]byte, 31)...))); err == nil {
		t.Error("a key of small order was accepted")
	}
}

func TestForgedAcceptDoesNotSpoilTheRealOne(t *testing.T) {
	client, server, random := testIdentity(t, 1), testIdentity(t, 2), rand.NewChaCha8([32]byte{})
	opening, open, err := client.open(testSession, server.id, message{}, 0, random)
	check(t, err)
	accepting, _, request, err := server.readOpen(open, random)
	check(t, err)
	accept, _, err := accepting.accept(token{}, request.answer(statusAgain, nil))
	check(t, err)
	for _, body := range [][]byte{make([]byte, len(accept.body)), append(slices.Clone(accept.body), 0)} {
		if _, _, _, err := opening.readAccept(packet{body: body}); err == nil {
			t.Fatal("a forgery was accepted")
		}
	}
	_, _, _, err = opening.readAccept(accept)
	check(t, err)
}

func TestWindowAgreesWithASet(t *testing.T) {
	for seed := range uint64(50) {
		random, w, seen, top := rand.New(rand.NewPCG(seed, 0)), window{}, map[uint64]bool{}, uint64(0)
		for range 2000 {
			counter := uint64(max(0, int(top)+random.IntN(620)-600+random.IntN(2)*random.IntN(100)/99*1000))
			want := !seen[counter] && counter+windowSize > top
			if got := w.admit(counter); got != want {
				t.Fatalf("seed %d: counter %d under %d: admitted is %v", seed, counter, top, got)
			} else if got {
				seen[counter], top = true, max(top, counter)
			}
		}
	}
}

// Whatever parses encodes to the same bytes, and nothing but the real first packet
// gets through a handshake.
func FuzzPacket(f *testing.F) {
	packets, server := transcript(f), testIdentity(f, 2)
	for _, b := range packets {
		f.Add(b)
	}
	f.Add(message{call: 1, status: statusWorking, parts: 1}.append(nil))
	f.Fuzz(func(t *testing.T, b []byte) {
		for _, reply := range []bool{false, true} {
			if m, err := parseMessage(b, reply); err == nil && !bytes.Equal(m.append(nil), b) {
				t.Fatalf("message %+v encodes differently", m)
			}
		}
		p, err := parsePacket(b)
		if err != nil {
			return
		} else if !bytes.Equal(p.append(nil), b) {
			t.Fatalf("packet %+v encodes differently", p)
		}
		if p.kind == kindOpen {
			_, _, _, err := server.readOpen(p, rand.NewChaCha8([32]byte{}))
			if p.token = (token{}); err == nil && !bytes.Equal(p.append(nil), packets[0]) {
				t.Fatal("a changed first packet was accepted")
			}
		}
	})
}
