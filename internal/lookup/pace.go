package lookup

import (
	"slices"
	"time"

	"github.com/ringkad/ringkad/kbucket"
)

const (
	// paceWindow is how many steps Pace remembers: those of a few lookups.
	paceWindow = 256

	// unknownStep stands in for a measurement until there are enough to trust.
	unknownStep = time.Second
	minSamples  = 8

	// jitter is below what a busy machine's scheduler adds to any step.
	jitter = 10 * time.Millisecond

	// hiccup is about what a garbage collection holds a peer up for.
	hiccup = 25 * time.Millisecond

	// resend is how long QUIC waits before it repeats a lost first packet, on a
	// link of any speed. One such loss must not pass for death.
	resend = 200 * time.Millisecond

	// Where nobody has failed lately, a late peer is more likely slow than
	// dead, and worth this much more patience.
	healthyFactor = 3
	healthyShare  = 0.001
	// failureMemory is about how many steps the share of failures reflects.
	failureMemory = 128

	// minTimeout outlasts a stalled disk or an overloaded machine.
	minTimeout = 3 * time.Second
)

// Patience is how long to wait for each step, handshake or request, of one peer.
type Patience struct {
	Slow    time.Duration // then another peer is asked in its stead
	GiveUp  time.Duration // then the lookup can end without it
	Timeout time.Duration // the most that Slow and GiveUp can stretch to
}

func (p Patience) hedged() bool { return p.Slow < p.GiveUp }

// Care says what a lookup does about late peers.
type Care uint8

const (
	// Quick leaves late peers behind.
	Quick Care = iota
	// Thorough asks stand-ins as early as Quick, but gives up only on peers
	// that time out. Quorums need it: a slow holder is still a holder.
	Thorough
	// Exact is Thorough without stand-ins, for requests that store something.
	Exact
)

// Pace derives patience from the steps that a node has measured. The zero
// value is ready for use. It is not safe for concurrent use.
type Pace struct {
	recent  []time.Duration // a ring of at most paceWindow
	next    int
	sorted  []time.Duration // the same, ascending
	failing float64         // the share of recent steps that failed, as a moving average
}

// Succeeded records a handshake or request that took d. Late ones matter
// most: without them patience could only shrink.
func (p *Pace) Succeeded(d time.Duration) {
	if len(p.recent) < paceWindow {
		p.recent = append(p.recent, d)
	} else {
		i, _ := slices.BinarySearch(p.sorted, p.recent[p.next])
		p.sorted = slices.Delete(p.sorted, i, i+1)
		p.recent[p.next], p.next = d, (p.next+1)%paceWindow
	}
	i, _ := slices.BinarySearch(p.sorted, d)
	p.sorted = slices.Insert(p.sorted, i, d)
	p.failing -= p.failing / failureMemory
}

// Failed records a peer that never answered.
func (p *Pace) Failed() { p.failing += (1 - p.failing) / failureMemory }

// Reserve returns how many peers to ask beyond width, to make up for those that
// will prove dead. A live peer often takes two steps and a dead one takes one,
// so twice the share of failed steps is the expected loss, and thrice leaves a margin.
func (p *Pace) Reserve(width int) int {
	return min(3*width/4, int(3*p.failing*float64(width)))
}

// Typical returns how long a request usually takes with its handshake. Unlike
// patience, it ignores the few answers that an outage held up for seconds.
func (p *Pace) Typical() time.Duration { return 2*p.Median() + jitter }

// Median returns how long a step usually takes, or zero if none was measured.
func (p *Pace) Median() time.Duration {
	if len(p.sorted) == 0 {
		return 0
	}
	return p.sorted[len(p.sorted)/2]
}

func margin(step time.Duration) time.Duration { return step + step/4 + jitter }

// Patience returns how long to wait for a peer of the given standing.
func (p *Pace) Patience(peer kbucket.Standing, care Care) Patience {
	step := peer.RTT
	if n := len(p.sorted); n > 0 {
		step = max(step, p.sorted[n*99/100])
	}
	if len(p.sorted) < minSamples {
		step = max(step, unknownStep)
	}
	slow := margin(step)
	giveUp := slow + resend
	timeout := max(minTimeout, 4*giveUp)
	if peer.Suspect {
		timeout = giveUp
	}
	switch {
	case care != Quick:
		giveUp = timeout
	case p.failing < healthyShare && !peer.Suspect:
		giveUp *= healthyFactor
	case len(p.sorted) == paceWindow:
		// Where packets get lost, the slowest of so many steps has waited for one.
		giveUp = min(giveUp, max(slow, margin(p.sorted[paceWindow-1]))+hiccup)
	}
	if care == Exact {
		slow = giveUp
	}
	return Patience{Slow: slow, GiveUp: giveUp, Timeout: timeout}
}
