package kbucket

import (
	"encoding/binary"
	"fmt"
	"testing"
)

func TestDenseBeginsAtAQuarterOfTheUsualDistance(t *testing.T) {
	const swarmSize, gap = 1 << 10, 1 << 54 // between neighbours, in a position's first word
	dense := func(distance uint64, n int) bool {
		var target, nth Position
		binary.BigEndian.PutUint64(nth[:], distance)
		return Dense(&target, &nth, n, swarmSize)
	}
	for _, n := range []int{8, 20} {
		quarter := uint64(n) * gap / 4
		if within, at := dense(quarter-gap>>32, n), dense(quarter, n); !within || at {
			t.Errorf("%d peers are dense: %t just within a quarter, %t at it", n, within, at)
		}
	}
}

func TestASubnetPastItsShareOfAMixCountsForNothing(t *testing.T) {
	const crowd Subnet = 1000
	for _, c := range []struct{ width, ofCrowd, admitted, others int }{{8, 2, 2, 6}, {8, 3, 2, 8}, {20, 3, 3, 17}, {20, 4, 3, 20}} {
		mix, admitted, others := NewMix(c.width), 0, 0
		for range c.ofCrowd {
			if mix.Add(crowd) {
				admitted++
			}
		}
		for ; !mix.Full() && others <= c.width; others++ {
			mix.Add(crowd + 1 + Subnet(others))
		}
		if admitted != c.admitted || others != c.others {
			t.Errorf("%+v: it admits %d, and needs %d others", c, admitted, others)
		}
	}
}

func TestATableIsDiverseFromTwentySubnets(t *testing.T) {
	f := newFixture(Config{})
	for subnets := 1; subnets <= 20; subnets++ {
		if f.see(subnets%2, fmt.Sprintf("128.%d.0.1", subnets)); f.Diverse() != (subnets == 20) {
			t.Errorf("with %d subnets, diverse: %t", subnets, f.Diverse())
		}
	}
}
