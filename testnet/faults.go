package testnet

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// MaxDelay is past every time-out, so a longer one would only be loss.
const MaxDelay = time.Minute

// Faults is what is wrong with a testnet's network. The zero value is nothing. Its
// methods return a changed copy.
type Faults struct {
	// Sides are groups of peers that no packet enters or leaves. The peers that
	// none of them lists are one more side.
	Sides []Peers `json:"sides,omitempty"`
	// Links apply to the packets that pass. Of several, the last one does.
	Links []Impairment `json:"links,omitempty"`
}

// Impairment makes links worse, in each direction.
type Impairment struct {
	// Peers are those whose links it affects. None means all.
	Peers Peers `json:"peers,omitempty"`
	// Each packet takes Delay, give or take up to Jitter, which reorders them.
	Delay  time.Duration `json:"delay_ns"`
	Jitter time.Duration `json:"jitter_ns"`
	// Loss is the share of packets that are dropped, from 0 to 1.
	Loss float64 `json:"loss"`
}

// Partition replaces the sides.
func (f Faults) Partition(sides ...Peers) Faults { return Faults{sides, f.Links} }

// Impair replaces what was set for the same peers, and for all if it names none.
func (f Faults) Impair(link Impairment) Faults {
	links := slices.DeleteFunc(slices.Clone(f.Links), func(old Impairment) bool {
		return len(link.Peers) == 0 || slices.Equal(old.Peers, link.Peers)
	})
	if !link.harmless() || len(links) > 0 {
		links = append(links, link)
	}
	return Faults{f.Sides, links}
}

// None reports whether the network is whole.
func (f Faults) None() bool { return len(f.Sides)+len(f.Links) == 0 }

// Side returns which of the Sides a peer is on, or -1 for the rest.
func (f Faults) Side(peer int) int {
	return slices.IndexFunc(f.Sides, func(side Peers) bool { return slices.Contains(side, peer) })
}

// unlistedFirst puts those peers first that a newcomer can reach.
func (f Faults) unlistedFirst(peers []int) []int {
	return slices.SortedStableFunc(slices.Values(peers), func(a, b int) int { return f.Side(a) - f.Side(b) })
}

// Check says what makes no sense in f.
func (f Faults) Check() error {
	for i, side := range f.Sides {
		for _, peer := range side {
			if f.Side(peer) != i {
				return fmt.Errorf("peer %d is on two sides", peer)
			}
		}
	}
	for _, link := range f.Links {
		switch {
		case link.Delay < 0 || link.Delay > MaxDelay:
			return fmt.Errorf("a delay is from 0 to %v, not %v", MaxDelay, link.Delay)
		case link.Jitter < 0 || link.Jitter > link.Delay:
			return fmt.Errorf("the jitter is added to the delay or taken from it, so it is from 0 to the delay's %v, not %v", link.Delay, link.Jitter)
		case !(link.Loss >= 0 && link.Loss <= 1):
			return errors.New("a loss is from 0 to 100%")
		}
	}
	return nil
}

// named returns the peers that f lists.
func (f Faults) named() Peers {
	named := slices.Concat(f.Sides...)
	for _, link := range f.Links {
		named = append(named, link.Peers...)
	}
	return named
}

// String has a line for each fault.
func (f Faults) String() string {
	if f.None() {
		return "no faults"
	}
	var lines []string
	if len(f.Sides) > 0 {
		line := "partition:"
		for _, side := range f.Sides {
			line += " " + side.String() + " |"
		}
		lines = append(lines, line+" the rest")
	}
	for _, link := range f.Links {
		lines = append(lines, link.String())
	}
	return strings.Join(lines, "\n")
}

func (l Impairment) String() string {
	whose := "all links"
	if len(l.Peers) > 0 {
		whose = "links of " + l.Peers.String()
	}
	return fmt.Sprintf("%s: delay %v, jitter %v, loss %.4g%%", whose, l.Delay, l.Jitter, 100*l.Loss)
}

func (l Impairment) harmless() bool { return l.Delay == 0 && l.Jitter == 0 && l.Loss == 0 }

// fate says how long a packet is held up, if it arrives. Draw is uniform from 0 to 1.
func (f Faults) fate(from, to int, draw func() float64) (delay time.Duration, arrives bool) {
	if f.Side(from) != f.Side(to) {
		return 0, false
	}
	for _, l := range slices.Backward(f.Links) {
		if len(l.Peers) == 0 || slices.Contains(l.Peers, from) || slices.Contains(l.Peers, to) {
			return l.Delay + time.Duration((2*draw()-1)*float64(l.Jitter)), draw() >= l.Loss
		}
	}
	return 0, true
}

// rules are Faults as a socket needs them. They never change once they are shared.
type rules struct {
	Faults
	Numbers map[netip.AddrPort]int `json:"numbers"`
}

func (r *rules) fateAt(from int, to netip.AddrPort) (delay time.Duration, arrives bool) {
	number, known := r.Numbers[unmapped(to)]
	if !known {
		number = -1
	}
	return r.fate(from, number, rand.Float64)
}

func unmapped(addr netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(addr.Addr().Unmap(), addr.Port())
}
