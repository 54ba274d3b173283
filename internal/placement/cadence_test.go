package placement

import (
	"testing"
	"time"
)

func TestARoundBeginsOnAChangeOrInTime(t *testing.T) {
	start := time.Unix(1_700_000_000, 0)
	c, led, grown := NewCadence(start), Outlook{Coordinator: "a"}, Outlook{Coordinator: "a", InTable: 1}
	for _, step := range []struct {
		at           time.Duration
		outlook      Outlook
		round, alone bool
	}{
		{0, led, true, false},
		{RoundEvery - 1, led, false, false},
		{RoundEvery, led, true, false},
		{RoundEvery + 1, grown, true, false},
		{AloneEvery, grown, true, true},
		{AloneEvery + 1, Outlook{}, true, true},
	} {
		now := start.Add(step.at)
		if round := c.Begin(step.outlook, now); round != step.round || round && c.BeginAlone(now) != step.alone {
			t.Errorf("%+v went otherwise", step)
		}
	}
}
