package protocol

import (
	"net/netip"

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

// ScopeOf returns the scope of an address.
func ScopeOf(addr ma.Multiaddr) Scope {
	ip, _ := manet.ToIP(addr)
	if parsed, ok := netip.AddrFromSlice(ip); ok {
		return ScopeOfIP(parsed)
	} else if manet.IsPrivateAddr(addr) { // a name under localhost
		return LAN
	}
	return Public
}

// ScopeOfIP returns the scope of an IP address.
func ScopeOfIP(ip netip.Addr) Scope {
	ip = ip.Unmap()
	switch carrierNAT := netip.PrefixFrom(netip.AddrFrom4([4]byte{100, 64}), 10); {
	case ip.IsLoopback() || ip.IsUnspecified():
		return Loopback
	case ip.IsPrivate() || ip.IsLinkLocalUnicast() || carrierNAT.Contains(ip):
		return LAN
	}
	return Public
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

// Contact returns a contact with those of the addresses that carry to s.
func (s Scope) Contact(id peer.ID, addrs []ma.Multiaddr) *kbucket.Contact {
	return kbucket.NewContact(id, ma.FilterAddrs(addrs, func(addr ma.Multiaddr) bool { return ScopeOf(addr) <= s }))
}
