package protocol

import (
	"fmt"
	"slices"
	"strings"

	"github.com/libp2p/go-libp2p/core/peer"
	p2p "github.com/libp2p/go-libp2p/core/protocol"
)

// Swarm is the name of a swarm, and the prefix of its protocols.
type Swarm string

// The swarms with a meaning of their own.
const (
	DefaultSwarm Swarm = "ringkad"
	PublicIPFS   Swarm = "ipfs"
)

const maxSwarmName = 64

// ParseSwarm checks a swarm's name. The empty name is the default swarm.
// Slashes around it are dropped, since libp2p writes prefixes as "/ipfs".
func ParseSwarm(name string) (Swarm, error) {
	if name == "" {
		return DefaultSwarm, nil
	}
	trimmed := strings.Trim(name, "/")
	if trimmed == "" || len(trimmed) > maxSwarmName || strings.ContainsFunc(trimmed, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("swarm name %q is not 1 to %d printable ASCII characters without spaces, such as \"ringkad\" or \"ipfs/lan\"", name, maxSwarmName)
	}
	return Swarm(trimmed), nil
}

// Kad returns the id of the standard Kademlia protocol in s.
func (s Swarm) Kad() p2p.ID { return p2p.ID("/" + s + "/kad/1.0.0") }

// Ring returns the id of ringkad's own protocol in s.
func (s Swarm) Ring() p2p.ID { return p2p.ID("/" + s + "/ringkad/1.0.0") }

// Datagram returns the id by which identify says that a peer takes datagrams.
func (s Swarm) Datagram() p2p.ID { return p2p.ID("/" + s + "/ringkad-datagram/1.0.0") }

// Tree returns the id of the protocol that carries errands down the bucket tree.
func (s Swarm) Tree() p2p.ID { return p2p.ID("/" + s + "/ringkad-tree/1.0.0") }

// Publishers is those whose entries count. The empty list is everyone.
type Publishers []peer.ID

// Allow reports whether a publisher's entries count.
func (p Publishers) Allow(id peer.ID) bool { return len(p) == 0 || slices.Contains(p, id) }
