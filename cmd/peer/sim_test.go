package main

import (
	"strings"
	"testing"

	"github.com/ringkad/ringkad/testnet/sim"
)

func TestASweepHasALimit(t *testing.T) {
	for values, refused := range map[int]bool{maxSweep: false, maxSweep + 1: true} {
		config := sim.Usual(10)
		if _, _, _, err := parseSweep("seed=1"+strings.Repeat(",2", values-1), simParameters(&config), &config); (err != nil) != refused {
			t.Errorf("%d values: %v", values, err)
		}
	}
}
