package scenario

import (
	"testing"
	"time"
)

// usageOf samples two peers for 100 s. Peer 1 is started again halfway.
func usageOf(amount func(peer, second int) int64) *Report {
	var j journal
	for second := range 101 {
		sample := Sample{At: time.Duration(second) * time.Second}
		for peer := range 2 {
			if n := amount(peer, second); n > 0 {
				sample.Peers = append(sample.Peers, PeerSample{peer, 1 + peer*second/50, true, map[Resource]int64{Memory: n, Disk: n}})
			}
		}
		j.samples = append(j.samples, sample)
	}
	s := Scenario{Duration: 100 * time.Second, Expect: Expectations{Flat: map[Resource]float64{Memory: 0.2}, DiskShrinks: 0.5}}
	return s.report(&j, false, nil)
}

func TestLeaksAndDisksThatStayAreNoticed(t *testing.T) {
	when := func(condition bool, then, otherwise int64) int64 {
		if condition {
			return then
		}
		return otherwise
	}
	for name, c := range map[string]struct {
		amount        func(peer, second int) int64
		flat, shrinks Verdict
	}{
		"steady":              {func(_, _ int) int64 { return 100 }, Passed, Failed},
		"a slow leak":         {func(_, s int) int64 { return int64(200 + s) }, Failed, Failed},
		"warming up":          {func(_, s int) int64 { return int64(1 + min(s, 25)) }, Passed, Failed},
		"a late spike":        {func(_, s int) int64 { return when(s == 90, 900, 100) }, Passed, Passed},
		"an early load":       {func(_, s int) int64 { return when(s < 20, 201, 100) }, Passed, Passed},
		"another life":        {func(p, s int) int64 { return when(p == 1 && s >= 50, 900, 100) }, Passed, Failed},
		"a kill frees naught": {func(p, s int) int64 { return when(p == 0, 100, when(s < 90, 900, 0)) }, Passed, Failed},
		"nobody lasts":        {func(_, s int) int64 { return when(s == 60, 0, 100) }, Failed, Failed},
	} {
		if checks := usageOf(c.amount).Checks[1:]; checks[0].Verdict != c.flat || checks[1].Verdict != c.shrinks {
			t.Errorf("%s: %+v", name, checks)
		}
	}
}
