package protocol

import (
	"net/netip"

	"github.com/ringkad/ringkad/kbucket"
)

// SubnetOf returns the subnet whose share a peer at an address takes: NoSubnet outside
// the public scope, and one for all addresses that are not valid.
func SubnetOf(ip netip.Addr) kbucket.Subnet {
	if !ip.IsValid() {
		return kbucket.Unlocated
	} else if ScopeOfIP(ip) != Public {
		return kbucket.NoSubnet
	}
	return kbucket.SubnetOf(carriedIPv4(ip))
}
