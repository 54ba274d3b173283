package protocol

import (
	"encoding/binary"
	"net/netip"
)

// Subnet is a block of public addresses that costs something to have, as an identity
// does not: an IPv4 /16 or an IPv6 /32. Its value is the block's leading bits.
type Subnet uint32

const (
	// Local stands for the node itself, and for every peer on loopback or a LAN.
	Local Subnet = 0
	// unknownSubnet is no public block: 0.0.0.0/8 is reserved.
	unknownSubnet Subnet = 1
)

// SubnetOf returns the subnet of an address. All that are not valid share one.
func SubnetOf(ip netip.Addr) Subnet {
	ip = carriedIPv4(ip)
	switch b := ip.As16(); {
	case !ip.IsValid():
		return unknownSubnet
	case ScopeOfIP(ip) != Public:
		return Local
	case ip.Is4():
		return Subnet(binary.BigEndian.Uint16(b[12:]))
	default:
		return Subnet(binary.BigEndian.Uint32(b[:])) // in 2000::/3, so above every IPv4 one
	}
}
