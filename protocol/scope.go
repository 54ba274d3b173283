package protocol

import (
	"net/netip"
	"slices"

	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"

	"github.com/ringkad/ringkad/kbucket"
)

// Scope is how far an address carries. An address is neither sent to nor
// believed from a peer outside its scope: a stranger cannot make us dial our
// own loopback or LAN, and does not learn of them.
type Scope uint8

// The scopes, widest first. The zero value is the strictest filter.
const (
	Public Scope = iota
	LAN
	Loopback
)

// IPOf returns the IP address with which addr starts, or one that is not valid.
func IPOf(addr ma.Multiaddr) netip.Addr {
	ip, _ := manet.ToIP(addr)
	parsed, _ := netip.AddrFromSlice(ip)
	return parsed
}

// Relayed reports whether addr leads through a relay.
func Relayed(addr ma.Multiaddr) bool {
	return slices.ContainsFunc(addr, func(c ma.Component) bool { return c.Code() == ma.P_CIRCUIT })
}

// Direct returns c without its relayed addresses.
func Direct(c *kbucket.Contact) *kbucket.Contact {
	return c.Without(func(raw []byte) bool {
		_, plain := kbucket.EndpointOf(raw)
		return !plain && Relayed(ma.Cast(raw))
	})
}

// ScopeOf returns the scope of an address. That of a relayed one is its relay's.
func ScopeOf(addr ma.Multiaddr) Scope {
	if ip := IPOf(addr); ip.IsValid() {
		return ScopeOfIP(ip)
	} else if manet.IsPrivateAddr(addr) { // a name under localhost
		return LAN
	}
	return Public
}

// ScopeOfIP returns the scope of an IP address. One that names no single machine,
// such as a multicast group, carries no farther than loopback.
func ScopeOfIP(ip netip.Addr) Scope {
	ip = carriedIPv4(ip)
	b := ip.As16()
	switch v4 := ip.Is4(); {
	case !ip.IsValid():
		return Public
	case ip.IsLoopback() || ip.IsUnspecified() || ip.IsMulticast() || v4 && (b[12] == 0 || b[12] >= 240):
		return Loopback
	case ip.IsPrivate() || ip.IsLinkLocalUnicast(),
		v4 && b[12] == 100 && b[13]>>6 == 1, // 100.64.0.0/10, behind a carrier's NAT
		v4 && b[12] == 198 && b[13]>>1 == 9, // 198.18.0.0/15, for test beds
		!v4 && b[0]>>5 != 1:                 // outside 2000::/3
		return LAN
	}
	return Public
}

// carriedIPv4 returns the IPv4 address to which an IPv4-mapped or NAT64 address
// leads, and any other as it is.
func carriedIPv4(ip netip.Addr) netip.Addr {
	if b := ip.As16(); [12]byte(b[:]) == [12]byte{0, 0x64, 0xff, 0x9b} {
		return netip.AddrFrom4([4]byte(b[12:]))
	}
	return ip.Unmap()
}

// carries reports whether a valid binary address carries to s.
func (s Scope) carries(raw []byte) bool {
	if s == Loopback {
		return true
	} else if ip, _ := kbucket.IPOf(raw); ip.IsValid() {
		return ScopeOfIP(ip) <= s
	}
	return ScopeOf(ma.Cast(raw)) <= s
}

// Filter returns those of the addresses that carry to s.
func (s Scope) Filter(addrs []ma.Multiaddr) []ma.Multiaddr {
	return ma.FilterAddrs(addrs, func(addr ma.Multiaddr) bool { return ScopeOf(addr) <= s })
}

// Contact returns a contact with those of the addresses that carry to s.
func (s Scope) Contact(id peer.ID, addrs []ma.Multiaddr) *kbucket.Contact {
	return kbucket.NewContact(id, s.Filter(addrs))
}
