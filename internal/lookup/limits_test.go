package lookup

import (
	"slices"
	"testing"

	"github.com/ringkad/ringkad/kbucket"
)

func TestAFrontWidensJustAsFarAsItsReach(t *testing.T) {
	all := ranked(1000)
	var crowded []*kbucket.Contact
	for i, c := range all[:8] {
		crowded = append(crowded, inSubnet(c, max(i, 2))) // three share one
	}
	for name, c := range map[string]struct {
		front   []*kbucket.Contact
		outer   *kbucket.Contact
		diverse bool
		reach   float64
	}{
		"dense":   {ground(8, 12, 1), all[11], false, 1.5},
		"crowded": {crowded, inSubnet(all[63], 63), true, 8},
	} {
		for share, want := range map[float64]bool{0.9999: true, 1.0001: false} {
			// This size puts the outer peer at that share of the reach.
			size := share * c.reach * 8 / new(kbucket.Position).Distance(c.outer.Position())
			l := New(Config{Width: 8, Patience: fixedPatience, Guard: Guard{size, c.diverse}, Widening: Wide}, append(slices.Clone(c.front), c.outer))
			if got := slices.Contains(answerAll(l, asClaimed), c.outer.ID()); got != want {
				t.Errorf("a %s front takes in a peer at %v of its reach: %t", name, share, got)
			}
		}
	}
}

func TestAFrontIsDoubtedIfOneSharesItsSubnetWithThreeMoreOfTwenty(t *testing.T) {
	for more, want := range map[int]bool{2: false, 3: true} {
		var around []*kbucket.Contact
		for i, c := range ranked(1000)[:20] {
			around = append(around, inSubnet(c, i))
		}
		for i := 20 - more; i < 20; i++ {
			around[i] = inSubnet(around[i], 0)
		}
		guard := Guard{SwarmSize: 1000, Diverse: true}
		if got := guard.Doubts(new(kbucket.Position), around[:8], (*kbucket.Contact).Subnet, func() []*kbucket.Contact { return around }); got != want {
			t.Errorf("with %d more, it is doubted: %t", more, got)
		}
	}
}
