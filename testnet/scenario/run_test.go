package scenario_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ringkad/ringkad/internal/bubble"
	"github.com/ringkad/ringkad/testnet/history"
	"github.com/ringkad/ringkad/testnet/scenario"
)

var seeds = flag.Uint64("seeds", 1, "how many runs of each shipped scenario") //nolint:gochecknoglobals // a flag

func read(t *testing.T, text string) *scenario.Scenario {
	t.Helper()
	s, err := scenario.Read(strings.NewReader(text), "f")
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// simulate runs in simulated time, and fails if a goroutine outlives the run.
func simulate(t *testing.T, s *scenario.Scenario, config func(*testing.T) scenario.Config) (report *scenario.Report) {
	t.Helper()
	bubble.Test(t, func(t *testing.T) {
		var err error
		if report, err = s.Run(t.Context(), config(t)); err != nil {
			t.Fatal(err)
		}
	})
	return report
}

func inMemory(*testing.T) scenario.Config { return scenario.Config{} }
func onDisk(t *testing.T) scenario.Config { return scenario.Config{Dir: t.TempDir()} }

func failed(r *scenario.Report) (names []string) {
	for _, c := range r.Checks {
		if c.Verdict == scenario.Failed {
			names = append(names, c.Name)
		}
	}
	return names
}

func events(r *scenario.Report, action scenario.Action) int {
	return len(slices.DeleteFunc(slices.Clone(r.Events), func(e scenario.Event) bool { return e.Action != action }))
}

func TestShippedScenarios(t *testing.T) {
	// Each must also show that its fault has struck.
	struck := map[string]func(*scenario.Report) bool{
		"churn":       func(r *scenario.Report) bool { return events(r, scenario.Kill) >= 7 && events(r, scenario.Add) >= 7 },
		"coordinator": func(r *scenario.Report) bool { return events(r, scenario.Kill) == 2 && r.Leaderless > 5*time.Second },
		"flash-crowd": func(r *scenario.Report) bool { return len(r.Samples[len(r.Samples)-1].Peers) == 2*r.Peers },
		"sybil": func(r *scenario.Report) bool {
			return r.History.Holdings[0].Intruders >= 8 && r.Events[0].To < r.Duration/2
		},
		"partition": func(r *scenario.Report) bool {
			return r.Operations[history.Put].Failed > 0 && r.Counts[history.Lagging] > 0
		},
	}
	files, _ := filepath.Glob("../scenarios/*.yaml")
	if len(files) != len(struck)+1 {
		t.Fatal("not the scenarios that this test knows:", files)
	}
	for _, file := range files {
		s, err := scenario.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		} else if s.Name == "soak" { // it is for processes, and takes its time
			continue
		}
		for seed := range *seeds {
			t.Run(fmt.Sprint(s.Name, "/", seed), func(t *testing.T) {
				t.Parallel()
				s := new(*s)
				s.Seed = seed
				config := inMemory
				if slices.ContainsFunc(s.Faults, func(f scenario.Fault) bool { return f.Action == scenario.Start }) {
					config = onDisk
				}
				if r := simulate(t, s, config); !r.Passed || !struck[s.Name](r) {
					t.Errorf("%+v\n%+v", r.Summary, r.Events)
				}
			})
		}
	}
}

func TestUnmetExpectationsFail(t *testing.T) {
	r := simulate(t, read(t, `
peers: 8
duration: 20s
settle: 0s
workload: {rate: 5/s, put: 50%, get: 50%}
faults:
  - {at: 0s, link: {delay: 50ms}}
  - {at: 2s, partition: 7}
  - {at: 14s, heal: true}
  - {at: 15s, kill: coordinators}
  - {at: 15s, kill: 0}
  - {at: 16s, kill: 0}
expect: {success: 100%, get-p99: 99ms, del-p99: 1m, put-p99: 1m, leaderless: 2s, diverged: any, rings: false, flat: {memory: 10%}}
`), inMemory)
	if got, want := failed(r), []string{"incidents", "leaderless", "success", "get-p99", "del-p99"}; r.Passed || !slices.Equal(got, want) {
		t.Errorf("%v failed, want %v: %+v", got, want, r.Summary)
	}
	if last := r.Checks[len(r.Checks)-1]; last.Verdict != scenario.Skipped {
		t.Errorf("a simulation cannot measure memory, yet: %+v", last)
	}
}

func TestRingsThatHaveHadNoTimeToMendFail(t *testing.T) {
	r := simulate(t, read(t, "peers: 4\nduration: 2s\nsettle: 0s\nfaults: {at: 1s, kill: coordinators}"), inMemory)
	if !slices.Equal(failed(r), []string{"rings"}) {
		t.Errorf("%+v", r.Summary)
	}
}

func TestPageKeepsUsersTextAsText(t *testing.T) {
	const markup = `</title></code><script src=//x>"'`
	s := read(t, "peers: 3\nduration: 10s\nsettle: 5s\nfaults: {at: 5s, kill: 0-2}\nworkload: {rate: 2, keys: 1, put: 100%, key: "+"'"+strings.ReplaceAll(markup, "'", "''")+"'}")
	s.Name, s.About = markup, markup
	r := simulate(t, s, inMemory)
	var page bytes.Buffer
	if err := r.WriteHTML(&page); err != nil {
		t.Fatal(err)
	}
	if text := page.String(); r.Counts[history.Lost] != 1 || strings.Count(text, "&lt;script") != 4 || !strings.Contains(text, "<path") {
		t.Errorf("the page lacks the name, the lost key or a plot:\n%s", text)
	}
	for _, unwanted := range []string{"<script", "href", "ZgotmplZ", "NaN", "Inf"} {
		if strings.Contains(page.String(), unwanted) {
			t.Errorf("the page has %q", unwanted)
		}
	}
}

func TestInterruptedRunLeavesNothing(t *testing.T) {
	s := read(t, "peers: 6\nduration: 1h\nworkload: {rate: 1, put: 100%}\nfaults: {at: 0s, churn: {every: 2s, down: 1m}}")
	bubble.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		start := time.Now()
		if _, err := s.Run(ctx, scenario.Config{}); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) > 2*time.Minute {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}
