package sim

import (
	"testing"
	"time"
)

// FuzzRun looks for a run that panics, never ends, or miscounts its copies.
func FuzzRun(f *testing.F) {
	f.Add(uint64(1), uint8(40), uint8(8), uint8(20), uint8(50), uint8(1), uint8(0))
	f.Fuzz(func(t *testing.T, seed uint64, peers, joined, loss, crash, uptime, repair uint8) {
		c := small()
		c.Seed, c.Peers, c.Joined, c.Ops = seed, 2+int(peers%128), 1+int(joined%16), 10
		c.Loss, c.Crash = float64(loss%51)/100, float64(crash%100)/100
		c.Uptime, c.Repair = time.Duration(uptime%4)*MinUptime, []Repair{Rings, Alone, Off}[repair%3]
		r, copies := played(t, c), map[key]int{}
		for _, p := range r.peers {
			for i := 0; p.alive() && i < len(p.store); i++ {
				copies[p.store[i]]++
			}
		}
		for k, n := range r.copies {
			if n != copies[k] {
				t.Fatalf("key %x is on %d peers, and counted on %d", k, copies[k], n)
			}
		}
	})
}
