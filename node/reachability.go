package node

import (
	"fmt"

	"github.com/libp2p/go-libp2p/core/network"
)

// Reachability says whether peers on the Internet can dial a node.
type Reachability uint8

const (
	// Unknown lasts until a public peer has tried, and so for ever on a LAN.
	Unknown = Reachability(network.ReachabilityUnknown)
	// Public means that they can.
	Public = Reachability(network.ReachabilityPublic)
	// Private means that a NAT or a firewall is in the way.
	Private = Reachability(network.ReachabilityPrivate)
)

// String returns "unknown", "public" or "private".
func (r Reachability) String() string {
	if r > Private {
		return fmt.Sprintf("Reachability(%d)", uint8(r))
	}
	return [...]string{Unknown: "unknown", Public: "public", Private: "private"}[r]
}

// MarshalText returns what String does.
func (r Reachability) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText undoes MarshalText.
func (r *Reachability) UnmarshalText(text []byte) error {
	for known := range Private + 1 {
		if known.String() == string(text) {
			*r = known
			return nil
		}
	}
	return invalid(fmt.Errorf("reachability %q is not public, private or unknown", text))
}
