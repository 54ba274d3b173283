package datagram

import (
	"encoding/binary"
	"errors"
)

const (
	// maxPacket fits the smallest IPv6 link, as QUIC's first packets must too.
	maxPacket = 1232
	// maxParts is how many packets a reply may take: half of what TCP sends
	// before it has heard from the network.
	maxParts = 5

	keyBytes, tagBytes, tokenBytes = 32, 16, 16

	headBytes   = 1 + 8 // kind and session
	sealedHead  = headBytes + 8
	openHead    = headBytes + tokenBytes
	messageHead = 4 + 1 + 1 + 1

	// What each kind of packet takes beside the body of its message.
	openBytes   = openHead + keyBytes + keyBytes + tagBytes + keyBytes + 2 + messageHead + tagBytes
	acceptBytes = headBytes + keyBytes + tokenBytes + messageHead + tagBytes
	sealedBytes = sealedHead + messageHead + tagBytes

	// MaxRequest is the longest request that a datagram carries.
	MaxRequest = maxPacket - sealedBytes
	// partBytes lets the first part of a reply ride in an accept.
	partBytes = maxPacket - acceptBytes
	// MaxReply is the longest reply that datagrams carry.
	MaxReply = maxParts * partBytes

	// amplification bounds what an address gets, as a multiple of what came from
	// it, until it has shown that it receives.
	amplification = 3
)

var errMalformed = errors.New("malformed datagram")

// kind is a packet's first byte. QUIC always sets one of the top two bits, and
// RFC 9443 assigns these values to nothing.
type kind byte

const (
	kindOpen    kind = 0x08 + iota // cookie, then Noise's first message
	kindAccept                     // Noise's second message
	kindRequest                    // counter, then a sealed message
	kindReply                      // the same, from the responder
	kindCookie                     // cookie
	kindReset                      // reset token
)

// ours reports whether a UDP payload is for us rather than for QUIC.
func ours(b []byte) bool { return len(b) > 0 && kind(b[0]) >= kindOpen && kind(b[0]) <= kindReset }

// sessionID is drawn by the initiator. It is all that an attacker who is not on
// the path would have to guess.
type sessionID uint64

// token is a cookie or a reset token.
type token [tokenBytes]byte

// packet is a UDP payload. Each kind has the fields that its constant names.
type packet struct {
	kind    kind
	session sessionID
	token   token
	counter uint64
	body    []byte
}

// parsePacket returns a packet whose body is part of b.
func parsePacket(b []byte) (packet, error) {
	if !ours(b) || len(b) < sealedHead || len(b) > maxPacket {
		return packet{}, errMalformed
	}
	p := packet{kind: kind(b[0]), session: sessionID(binary.BigEndian.Uint64(b[1:]))}
	switch {
	case p.kind == kindOpen && len(b) >= openBytes:
		p.token, p.body = token(b[headBytes:]), b[openHead:]
	case p.kind == kindAccept && len(b) >= acceptBytes:
		p.body = b[headBytes:]
	case (p.kind == kindRequest || p.kind == kindReply) && len(b) >= sealedBytes:
		p.counter, p.body = binary.BigEndian.Uint64(b[headBytes:]), b[sealedHead:]
	case (p.kind == kindCookie || p.kind == kindReset) && len(b) == headBytes+tokenBytes:
		p.token = token(b[headBytes:])
	default:
		return packet{}, errMalformed
	}
	return p, nil
}

func (p packet) append(b []byte) []byte {
	b = binary.BigEndian.AppendUint64(append(b, byte(p.kind)), uint64(p.session))
	switch p.kind {
	case kindRequest, kindReply:
		b = binary.BigEndian.AppendUint64(b, p.counter)
	case kindOpen, kindCookie, kindReset:
		b = append(b, p.token[:]...)
	case kindAccept:
	}
	return append(b, p.body...)
}

// status says what came of a request.
type status byte

const (
	statusAnswered    status = iota
	statusWorking            // an earlier copy is still being answered
	statusAgain              // ask in the session: the first packet was too short for the reply
	statusMoved              // open a new session: this one is bound to another address
	statusTooLarge           // ask on a stream
	statusUnsupported        // the responder does not serve this
	statusRefused            // the responder would have reset a stream
	statusBusy               // the responder has shed it
)

// message is what a packet holds in secret: a request, or a part of its reply.
type message struct {
	call uint32 // 0 is the greeting, or in a first packet no request
	try  uint8  // which copy of the request this is, or answers
	// A request has only the next two, and a reply only the three after.
	service     Service
	quick       bool // the sender says that answering needs no waiting
	status      status
	part, parts uint8
	body        []byte
}

// parseMessage returns a message whose body is part of b.
func parseMessage(b []byte, reply bool) (message, error) {
	if len(b) < messageHead {
		return message{}, errMalformed
	}
	m := message{call: binary.BigEndian.Uint32(b), try: b[4], body: b[messageHead:]}
	if reply {
		m.status, m.part, m.parts = status(b[5]), b[6]>>4, b[6]&0xf
	} else {
		m.service, m.quick = Service(b[5]), b[6] == 1
	}
	if reply && (m.part >= m.parts || m.parts > maxParts) || !reply && b[6] > 1 {
		return message{}, errMalformed
	}
	return m, nil
}

func (m message) append(b []byte) []byte {
	b = binary.BigEndian.AppendUint32(b, m.call)
	last := m.part<<4 | m.parts
	if m.quick {
		last = 1
	}
	return append(append(b, m.try, byte(m.service)|byte(m.status), last), m.body...)
}

// answer returns the whole reply to m, which may be too long for one packet.
func (m message) answer(s status, body []byte) message {
	if len(body) > MaxReply {
		s, body = statusTooLarge, nil
	}
	return message{call: m.call, try: m.try, status: s, parts: uint8(partsOf(len(body))), body: body}
}

// cut returns one part of a whole reply.
func (m message) cut(part uint8) message {
	m.part, m.body = part, m.body[int(part)*partBytes:]
	m.body = m.body[:min(len(m.body), partBytes)]
	return m
}

func partsOf(size int) int { return max(1, (size+partBytes-1)/partBytes) }

// firstReplyBytes is what a reply of the given size takes if it starts in an accept.
func firstReplyBytes(size int) int { return size + acceptBytes + (partsOf(size)-1)*sealedBytes }
