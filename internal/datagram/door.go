package datagram

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"net/netip"
	"time"

	"github.com/ringkad/ringkad/internal/fair"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

const (
	// With busyOpens handshakes under way, about 10 ms of work, a first packet
	// needs a cookie. That lasts for busyFor, so that a flood from forged
	// addresses buys only that much work each time.
	busyOpens = 32
	busyFor   = time.Second
	// With a cookie, one source gets opensPerSource of the maxOpens, and a subnet its share.
	maxOpens, opensPerSource = 128, 4

	cookieLife = 2 * time.Minute
)

// secrets makes the tokens that spare a responder any state.
type secrets struct{ key []byte }

func (s secrets) mac(label string, number uint64, rest []byte) token {
	h := hmac.New(sha256.New, s.key)
	h.Write(append(binary.BigEndian.AppendUint64([]byte(label), number), rest...))
	return token(h.Sum(nil))
}

// reset proves to a session's initiator that we have lost it. A restart does not
// change it.
func (s secrets) reset(session sessionID) token { return s.mac("reset ", uint64(session), nil) }

// cookie proves that its bearer receives at an address.
func (s secrets) cookie(addr netip.AddrPort, now time.Time) token {
	raw, _ := addr.MarshalBinary() // never fails
	return s.mac("cookie", uint64(now.UnixNano()/int64(cookieLife)), raw)
}

func (t token) equal(other token) bool { return hmac.Equal(t[:], other[:]) }

// verdict is what to do with a first packet.
type verdict uint8

const (
	letIn verdict = iota
	askCookie
	turnAway
)

// door decides which first packets are worth their key agreement. It is not
// safe for concurrent use.
type door struct {
	secrets   secrets
	inside    map[netip.AddrPort]int // handshakes under way, by source
	bySubnet  map[kbucket.Subnet]int // the public ones
	total     int
	busyUntil time.Time
}

func newDoor(s secrets) door {
	return door{secrets: s, inside: map[netip.AddrPort]int{}, bySubnet: map[kbucket.Subnet]int{}}
}

// enter must be followed by leave if it says letIn.
func (d *door) enter(from netip.AddrPort, cookie token, now time.Time) verdict {
	source, subnet := sourceOf(from), protocol.SubnetOf(from.Addr())
	if d.total >= busyOpens {
		d.busyUntil = now.Add(busyFor)
	}
	if now.Before(d.busyUntil) {
		if cookie == (token{}) || !cookie.equal(d.secrets.cookie(from, now)) && !cookie.equal(d.secrets.cookie(from, now.Add(-cookieLife))) {
			return askCookie
		} else if d.inside[source] >= opensPerSource || !fair.Admits(maxOpens, int64(d.total), int64(d.bySubnet[subnet]), 1) {
			return turnAway
		}
	}
	d.inside[source]++
	if d.total++; subnet != kbucket.NoSubnet {
		d.bySubnet[subnet]++
	}
	return letIn
}

func (d *door) leave(from netip.AddrPort) {
	d.total--
	fair.Subtract(d.inside, sourceOf(from), 1)
	fair.Subtract(d.bySubnet, protocol.SubnetOf(from.Addr()), 1)
}

// sourceOf returns what one sender can be taken to hold: an IPv4 address or an
// IPv6 /56. On a LAN or loopback many peers share a machine, so the port counts.
func sourceOf(addr netip.AddrPort) netip.AddrPort {
	if protocol.ScopeOfIP(addr.Addr()) != protocol.Public {
		return addr
	}
	block, _ := addr.Addr().Prefix(min(addr.Addr().BitLen(), 56)) // fails only for a length out of range
	return netip.AddrPortFrom(block.Addr(), 0)
}
