package kbucket

import (
	"encoding/binary"
	"net/netip"

	ma "github.com/multiformats/go-multiaddr"
)

// The binary forms of /udp and /quic-v1. Nearly every address in a reply is
// read here, since go-multiaddr's parser would take most of a request's time.
const udpCode, quicCode = "\x91\x02", "\xcd\x03"

// IPOf returns the IP address with which a binary multiaddr starts, and the
// rest. The address is not valid if it starts with anything else.
func IPOf(raw []byte) (ip netip.Addr, rest []byte) {
	switch {
	case len(raw) >= 5 && raw[0] == ma.P_IP4:
		return netip.AddrFrom4([4]byte(raw[1:])), raw[5:]
	case len(raw) >= 17 && raw[0] == ma.P_IP6:
		return netip.AddrFrom16([16]byte(raw[1:])), raw[17:]
	}
	return netip.Addr{}, raw
}

// EndpointOf returns the UDP address in a binary multiaddr of exactly the form
// /ip4 or /ip6, /udp, /quic-v1.
func EndpointOf(raw []byte) (netip.AddrPort, bool) {
	ip, rest := IPOf(raw)
	if !ip.IsValid() || len(rest) != 6 || string(rest[:2]) != udpCode || string(rest[4:]) != quicCode {
		return netip.AddrPort{}, false
	}
	return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(rest[2:])), true
}

// AppendEndpoint undoes EndpointOf.
func AppendEndpoint(b []byte, endpoint netip.AddrPort) []byte {
	code := byte(ma.P_IP6)
	if endpoint.Addr().Is4() {
		code = ma.P_IP4
	}
	b, _ = endpoint.Addr().WithZone("").AppendBinary(append(b, code)) // never fails
	return append(binary.BigEndian.AppendUint16(append(b, udpCode...), endpoint.Port()), quicCode...)
}
