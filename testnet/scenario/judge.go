package scenario

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ringkad/ringkad/testnet/history"
)

// Verdict is what became of an expectation.
type Verdict string

// The verdicts.
const (
	Passed Verdict = "passed"
	Failed Verdict = "failed"
	// Skipped is for what a simulation cannot measure. Whatever else was not measured fails.
	Skipped Verdict = "skipped"
)

// Check is one expectation, and what the run showed.
type Check struct {
	Name    string  `json:"name"`
	Verdict Verdict `json:"verdict"`
	Want    string  `json:"want"`
	Got     string  `json:"got"`
}

func check(name string, passed bool, want, got string) Check {
	if passed {
		return Check{name, Passed, want, got}
	}
	return Check{name, Failed, want, got}
}

// judge takes a report that lacks only its checks, and what was wrong with the rings.
func (e Expectations) judge(r *Report, rings error) []Check {
	checks := []Check{check("incidents", len(r.Incidents) == 0, "at most 0", strconv.Itoa(len(r.Incidents)))}
	for _, kind := range history.Kinds() {
		if most, bounded := e.Most[kind]; bounded {
			checks = append(checks, check(string(kind), r.Counts[kind] <= most, fmt.Sprint("at most ", most), strconv.Itoa(r.Counts[kind])))
		}
	}
	if e.Rings {
		got := "agreed"
		if rings != nil {
			got = rings.Error()
		}
		checks = append(checks, check("rings", rings == nil, "agreed", got))
	}
	if e.Leaderless > 0 {
		checks = append(checks, check("leaderless", r.Leaderless <= e.Leaderless, fmt.Sprint("at most ", e.Leaderless), rounded(r.Leaderless)))
	}
	usage := e.judgeUsage(r)
	for i := 0; r.Simulated && i < len(usage); i++ {
		usage[i].Verdict, usage[i].Got = Skipped, "measured only on processes"
	}
	return slices.Concat(checks, e.judgeService(r), usage)
}

func (e Expectations) judgeService(r *Report) (checks []Check) {
	if all := tally(r.History.Ops, verbs()...); e.Success > 0 {
		share := float64(all.Answered) / float64(max(1, all.Answered+all.Failed))
		checks = append(checks, check("success", share >= e.Success, "at least "+percent(e.Success), fmt.Sprintf("%s: %d of %d", percent(share), all.Answered, all.Answered+all.Failed)))
	}
	for _, verb := range verbs() {
		if most, bounded := e.P99[verb]; bounded {
			t, got := r.Operations[verb], "none was answered"
			if t.Answered > 0 {
				got = rounded(t.P99)
			}
			checks = append(checks, check(string(verb)+"-p99", t.Answered > 0 && t.P99 <= most, fmt.Sprint("at most ", most), got))
		}
	}
	return checks
}

func (e Expectations) judgeUsage(r *Report) (checks []Check) {
	for _, resource := range resources() {
		most, bounded := e.Flat[resource]
		if !bounded {
			continue
		}
		passed, got := false, "it was not measured on any peer that ran throughout"
		if all := r.Growth[resource]; len(all) > 0 {
			worst := all[len(all)-1]
			passed, got = worst.share() <= most, fmt.Sprintf("%+.1f%% on peer %d, from %s to %s; %+.1f%% in the median of %d peers",
				100*worst.share(), worst.Peer, resource.amount(worst.Early), resource.amount(worst.Late), 100*all[len(all)/2].share(), len(all))
		}
		checks = append(checks, check("flat "+string(resource), passed, "at most +"+percent(most), got))
	}
	if e.DiskShrinks > 0 {
		totals := append([]int64{0}, diskTotals(r.Samples)...)
		peak, end := slices.Max(totals), totals[len(totals)-1]
		shrunk := float64(peak-end) / float64(max(1, peak))
		checks = append(checks, check("disk-shrinks", shrunk >= e.DiskShrinks, "by at least "+percent(e.DiskShrinks),
			fmt.Sprintf("by %s, from %s to %s", percent(shrunk), Disk.amount(peak), Disk.amount(end))))
	}
	return checks
}

func (r Resource) amount(n int64) string {
	if r == Memory || r == Disk {
		return humanize.IBytes(uint64(n))
	}
	return strconv.FormatInt(n, 10)
}

func percent(share float64) string { return humanize.FtoaWithDigits(100*share, 2) + "%" }

// rounded keeps about three digits.
func rounded(d time.Duration) string {
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit).String()
}
