package transport

import (
	"testing"
	"time"
)

func TestTheMeterForgetsAfterAMinute(t *testing.T) {
	var m meter
	now := time.Unix(0, 0)
	m.mark(now)
	m.served.Add(90)
	for _, want := range []float64{6, 3, 2, 0} {
		now = now.Add(reapEvery)
		if m.mark(now); m.rate(now) != want {
			t.Errorf("after %d s the rate is %v, want %v", now.Unix(), m.rate(now), want)
		}
	}
}
