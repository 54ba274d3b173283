package tree

import (
	"fmt"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

func numbered(origin, number int) *protocol.SignedErrand {
	return &protocol.SignedErrand{
		Errand: protocol.Errand{Kind: protocol.Broadcast}, Origin: peer.ID(fmt.Sprint(origin)),
		ID: protocol.Digest(kbucket.PositionOf(fmt.Sprint(origin, number))),
	}
}

func TestTheGateKeepsToItsRates(t *testing.T) {
	for name, c := range map[string]struct{ origins, burst, rate int }{
		"one origin": {1, relayedBurst, originRate}, "many origins": {10 * maxOrigins, swarmBurst, swarmRate},
	} {
		now, sent := time.Unix(0, 0), 0
		g := newGate(now)
		for _, want := range []int{c.burst, c.rate, c.rate} {
			taken := 0
			for range 2 * swarmBurst {
				if sent++; g.admit(numbered(sent%c.origins, sent), 0, now) == protocol.Taken {
					taken++
				}
			}
			if now = now.Add(time.Second); taken != want {
				t.Errorf("%s: took %d, want %d", name, taken, want)
			}
		}
		if c.origins == 1 && g.admit(numbered(1, 0), 0, now.Add(-time.Second)) != protocol.Taken {
			t.Error("one origin's flood shut another out")
		}
	}
}

func TestTheGateRefusesWhatIsOldOrReplayed(t *testing.T) {
	start := time.Unix(0, 0)
	g := newGate(start)
	for i, c := range []struct {
		number      int
		age, uptime time.Duration
		want        protocol.Refusal
	}{
		{0, time.Second + 1, time.Second, protocol.Stale}, {0, time.Second, time.Second, protocol.Taken},
		{1, maxSkew + 1, time.Hour, protocol.Stale}, {1, maxSkew, time.Hour, protocol.Taken},
		{2, -maxSkew - 1, time.Hour, protocol.Stale}, {2, -maxSkew, time.Hour, protocol.Taken},
		{3, 0, time.Hour + 2*maxSkew, protocol.Taken}, {2, maxSkew, time.Hour + 2*maxSkew, protocol.Stale},
		{4, 0, 2 * time.Hour, protocol.Taken},
	} {
		if got := g.admit(numbered(0, c.number), c.age, start.Add(c.uptime)); got != c.want {
			t.Errorf("step %d: %v, want %v", i, got, c.want)
		}
	}
	if len(g.seen) != 1 {
		t.Errorf("it still remembers %d errands", len(g.seen))
	}
}
