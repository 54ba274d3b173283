package protocol

import (
	"fmt"
	"net/netip"
	"slices"

	ma "github.com/multiformats/go-multiaddr"
)

// Ranges is a set of IP networks. The zero value covers nothing.
type Ranges []netip.Prefix

// Check returns an error for a range that could never match.
func (r Ranges) Check() error {
	for _, network := range r {
		if !network.IsValid() || network.Addr().Is4In6() {
			return fmt.Errorf("%s is not a usable range: a right one is 10.0.0.0/8 or fc00::/7", network)
		}
	}
	return nil
}

// Covers reports whether ip is in one of the ranges, however it is written.
func (r Ranges) Covers(ip netip.Addr) bool {
	return slices.ContainsFunc(r, func(network netip.Prefix) bool {
		return network.Contains(ip.WithZone("")) || network.Contains(carriedIPv4(ip))
	})
}

// CoversAddr is Covers for the IP address with which addr starts, if any.
func (r Ranges) CoversAddr(addr ma.Multiaddr) bool { return len(r) > 0 && r.Covers(IPOf(addr)) }
