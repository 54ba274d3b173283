package datagram

import (
	"bytes"
	"crypto/ecdh"
	"crypto/sha512"
	"crypto/subtle"
	"encoding/binary"
	"errors"
	"io"

	"filippo.io/edwards25519"
	"github.com/flynn/noise"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/protocol"
)

var (
	// ErrKeyType means that an identity is not an Ed25519 key, and so has no
	// Noise key that others could work out from its id.
	ErrKeyType = errors.New("datagrams need an Ed25519 identity")

	errImpostor = errors.New("the Noise key is not that of the identity")
)

// identity does the handshakes of one peer in one swarm, by
// Noise_IK_25519_ChaChaPoly_SHA256. It never changes, and does no I/O.
type identity struct {
	id     peer.ID
	swarm  protocol.Swarm
	static *ecdh.PrivateKey
}

// newIdentity takes the scalar that Ed25519 derives from the key's seed.
func newIdentity(key crypto.PrivKey, swarm protocol.Swarm) (*identity, error) {
	id, idErr := peer.IDFromPrivateKey(key)
	raw, err := key.Raw()
	if _, ok := protocol.KeyOf(id); !ok || idErr != nil || err != nil {
		return nil, ErrKeyType
	}
	scalar := sha512.Sum512(raw[:keyBytes])
	static, err := ecdh.X25519().NewPrivateKey(scalar[:keyBytes])
	return &identity{id, swarm, static}, err
}

// staticOf maps the key in a peer's id to its X25519 form, as RFC 7748 describes.
func staticOf(id peer.ID) ([]byte, error) {
	key, ok := protocol.KeyOf(id)
	if !ok {
		return nil, ErrKeyType
	}
	point, err := new(edwards25519.Point).SetBytes([]byte(key))
	// Anyone could stand in for a key of small order.
	if err != nil || new(edwards25519.Point).MultByCofactor(point).Equal(edwards25519.NewIdentityPoint()) == 1 {
		return nil, ErrKeyType
	}
	return point.BytesMontgomery(), nil
}

// prologue binds a handshake to its swarm, its session, and the responder's whole
// id: two Ed25519 keys share each X25519 one.
func prologue(swarm protocol.Swarm, session sessionID, responder peer.ID) []byte {
	b := append([]byte("ringkad datagram 1\x00"), swarm...)
	return append(binary.BigEndian.AppendUint64(append(b, 0), uint64(session)), responder...)
}

// handshake is one side of one handshake. It is not safe for concurrent use.
type handshake struct {
	session sessionID
	state   *noise.HandshakeState
}

// newHandshake is the initiator's if it has the responder's static key.
func (i *identity) newHandshake(session sessionID, responder peer.ID, theirs []byte, random io.Reader) (handshake, error) {
	state, err := noise.NewHandshakeState(noise.Config{
		CipherSuite: noise.NewCipherSuite(&x25519{static: i.static}, noise.CipherChaChaPoly, noise.HashSHA256),
		Pattern:     noise.HandshakeIK, Initiator: theirs != nil, Random: random,
		Prologue:      prologue(i.swarm, session, responder),
		StaticKeypair: noise.DHKey{Private: i.static.Bytes(), Public: i.static.PublicKey().Bytes()}, PeerStatic: theirs,
	})
	return handshake{session, state}, err
}

// open returns a first packet that carries request, padded to at least size bytes.
func (i *identity) open(session sessionID, to peer.ID, request message, size int, random io.Reader) (handshake, packet, error) {
	theirs, err := staticOf(to)
	if err != nil {
		return handshake{}, packet{}, err
	}
	h, err := i.newHandshake(session, to, theirs, random)
	if err != nil {
		return handshake{}, packet{}, err
	}
	key, _ := protocol.KeyOf(i.id)
	payload := request.append(binary.BigEndian.AppendUint16([]byte(key), uint16(messageHead+len(request.body))))
	payload = append(payload, make([]byte, max(0, size-openBytes-len(request.body)))...)
	body, _, _, err := h.state.WriteMessage(nil, payload)
	return h, packet{kind: kindOpen, session: session, body: body}, err
}

// readOpen returns who sent a first packet, at some time, and its request.
func (i *identity) readOpen(p packet, random io.Reader) (h handshake, from peer.ID, request message, err error) {
	if h, err = i.newHandshake(p.session, i.id, nil, random); err != nil {
		return h, "", message{}, err
	}
	payload, _, _, err := h.state.ReadMessage(nil, p.body)
	if err != nil {
		return h, "", message{}, err
	}
	// parsePacket has made sure of room for the key and the length.
	from, size, rest := protocol.IDOf(payload[:keyBytes]), int(binary.BigEndian.Uint16(payload[keyBytes:])), payload[keyBytes+2:]
	if static, err := staticOf(from); err != nil || !bytes.Equal(static, h.state.PeerStatic()) {
		return h, "", message{}, errImpostor
	} else if size > len(rest) {
		return h, "", message{}, errMalformed
	}
	request, err = parseMessage(rest[:size], false)
	return h, from, request, err
}

// accept ends the responder's handshake.
func (h handshake) accept(reset token, reply message) (packet, keys, error) {
	body, requests, replies, err := h.state.WriteMessage(nil, reply.append(reset[:]))
	if err != nil {
		return packet{}, keys{}, err
	}
	return packet{kind: kindAccept, session: h.session, body: body}, keys{replies.Cipher(), requests.Cipher()}, nil
}

// readAccept ends the initiator's handshake. A forgery leaves h as it was.
func (h handshake) readAccept(p packet) (_ keys, reset token, reply message, err error) {
	payload, requests, replies, err := h.state.ReadMessage(nil, p.body)
	if err != nil {
		return keys{}, token{}, message{}, err
	}
	reply, err = parseMessage(payload[tokenBytes:], true)
	return keys{requests.Cipher(), replies.Cipher()}, token(payload), reply, err
}

// keys are those of one side of a session. They are safe for concurrent use.
type keys struct{ sending, receiving noise.Cipher }

// seal appends the packet that carries m. No two may have one counter. Each
// direction of each session has a key of its own, so that covers the header.
func (k keys) seal(b []byte, header packet, m message) []byte {
	b = header.append(b)
	return k.sending.Encrypt(b, header.counter, nil, m.append(b)[len(b):])
}

// unseal returns a message that shares no memory with p.
func (k keys) unseal(p packet) (message, error) {
	plain, err := k.receiving.Decrypt(nil, p.counter, nil, p.body)
	if err != nil {
		return message{}, err
	}
	return parseMessage(plain, p.kind == kindReply)
}

// x25519 is Noise's 25519 for one handshake. The library's own works out a
// public key again at each use of a private one, which doubles the cost.
type x25519 struct{ static, ephemeral *ecdh.PrivateKey }

func (*x25519) DHLen() int     { return keyBytes }
func (*x25519) DHName() string { return "25519" }

func (x *x25519) GenerateKeypair(random io.Reader) (_ noise.DHKey, err error) {
	private := make([]byte, keyBytes)
	if _, err = io.ReadFull(random, private); err == nil {
		x.ephemeral, err = ecdh.X25519().NewPrivateKey(private)
	}
	if err != nil {
		return noise.DHKey{}, err
	}
	return noise.DHKey{Private: private, Public: x.ephemeral.PublicKey().Bytes()}, nil
}

func (x *x25519) DH(private, public []byte) ([]byte, error) {
	ours := x.ephemeral
	if subtle.ConstantTimeCompare(private, x.static.Bytes()) == 1 {
		ours = x.static
	}
	theirs, err := ecdh.X25519().NewPublicKey(public)
	if err != nil {
		return nil, err
	}
	if secret, err := ours.ECDH(theirs); err == nil {
		return secret, nil
	}
	// Noise recommends zeros for a key of small order. An error would leave the
	// library's state half changed, so that one forged accept spoiled the real one.
	return make([]byte, keyBytes), nil
}
