package scenario

import (
	"cmp"
	"slices"
	"time"

	"github.com/ringkad/ringkad/testnet/history"
)

// findingsShown is how many of each kind a report lists. All are counted.
const findingsShown = 20

// Summary is the outcome of a run.
type Summary struct {
	Name      string        `json:"name"`
	About     string        `json:"about,omitempty"`
	Simulated bool          `json:"simulated"`
	Seed      uint64        `json:"seed"`
	Peers     int           `json:"peers"`
	Started   time.Time     `json:"started"`
	Duration  time.Duration `json:"duration_ns"`
	// Passed says that no check failed.
	Passed     bool                   `json:"passed"`
	Checks     []Check                `json:"checks"`
	Operations map[history.Verb]Tally `json:"operations"`
	// Audited counts the keys that were looked at in the end.
	Audited int `json:"audited"`
	// Counts has the number of findings of each kind, and Findings the first of each.
	Counts   map[history.Kind]int `json:"counts"`
	Findings []history.Finding    `json:"findings"`
	// Incidents are faults that could not be applied, and peers that crashed or hung.
	Incidents  []string      `json:"incidents"`
	Leaderless time.Duration `json:"leaderless_ns"`
}

// Report is a Summary and the whole record behind it.
type Report struct {
	Summary
	Events  []Event               `json:"events"`
	Growth  map[Resource][]Growth `json:"growth,omitempty"`
	Samples []Sample              `json:"samples"`
	History history.History       `json:"history"`
}

func (s *Scenario) report(j *journal, simulated bool, rings error) *Report {
	r := &Report{
		Summary: Summary{
			Name: s.Name, About: s.About, Simulated: simulated, Seed: s.Seed, Peers: s.Peers, Started: j.start.UTC(), Duration: s.Duration,
			Operations: map[history.Verb]Tally{}, Audited: len(j.history.Holdings), Counts: map[history.Kind]int{}, Findings: []history.Finding{},
			Incidents: append([]string{}, j.incidents...), Leaderless: leaderless(j.samples),
		},
		Events: append([]Event{}, j.events...), Growth: map[Resource][]Growth{}, Samples: j.samples, History: j.history,
	}
	slices.SortStableFunc(r.Events, func(a, b Event) int { return cmp.Compare(a.From, b.From) })
	slices.SortStableFunc(r.History.Ops, func(a, b history.Op) int { return cmp.Compare(a.Start, b.Start) })
	for _, verb := range verbs() {
		r.Operations[verb] = tally(r.History.Ops, verb)
	}
	findings := history.Check(r.History)
	for _, kind := range history.Kinds() {
		ofKind := slices.DeleteFunc(slices.Clone(findings), func(f history.Finding) bool { return f.Kind != kind })
		r.Counts[kind], r.Findings = len(ofKind), append(r.Findings, ofKind[:min(len(ofKind), findingsShown)]...)
	}
	for _, resource := range resources() {
		if all := growths(r.Samples, resource, s.Duration); len(all) > 0 {
			r.Growth[resource] = all
		}
	}
	r.Checks = s.Expect.judge(r, rings)
	r.Passed = !slices.ContainsFunc(r.Checks, func(c Check) bool { return c.Verdict == Failed })
	return r
}
