package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ringkad/ringkad/testnet/history"
	"github.com/ringkad/ringkad/testnet/scenario"
)

const (
	// progressEvery keeps the log of a long run short.
	progressEvery = 30 * time.Second
	findingsShown = 5
)

type scenarioFlags struct {
	simulate, check bool
	report, dir     string
	seed            uint64
}

func (t *testnetCLI) scenario() *cobra.Command {
	var f scenarioFlags
	cmd := &cobra.Command{
		Use: "run FILE", Short: "Run a scenario, check its history, and write a report",
		Long: `Run a scenario on a swarm of its own: a workload, timed faults and expectations,
in YAML. It checks what was read and written against ringkad's promises, writes a
report in JSON and HTML, and exits 1 if an expectation fails.

  peers: 16
  duration: 30s
  workload:
    - {rate: 20/s, keys: 100, put: 30%, get: 70%}
  faults:
    - {at: 10s, kill: 0-2}
    - {at: 20s, start: stopped}
  expect:
    success: 99%

The peers' folders are temporary, and are kept if the run fails or --dir names
an empty folder.`,
		Example: "  peer testnet run churn.yaml\n  peer testnet run churn.yaml --sim --seed 7 --report out/churn",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := scenario.ReadFile(args[0])
			if err != nil {
				return usage(err)
			}
			if cmd.Flags().Changed("seed") {
				s.Seed = f.seed
			}
			if f.check {
				return show(t.cli, map[string]string{"name": s.Name}, func(w io.Writer) { describeScenario(w, s) })
			}
			if cmd.Flags().Changed("dir") {
				f.dir = t.Dir
			}
			name := filepath.Base(args[0])
			f.report = cmp.Or(f.report, strings.TrimSuffix(name, filepath.Ext(name))+"-report")
			return t.runScenario(cmd.Context(), s, f)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&f.simulate, "sim", false, "run the peers in this process, on a simulated network")
	flags.BoolVar(&f.check, "check", false, "only read the file, and say what it holds")
	flags.Var(parsed[string]{&f.report, notEmpty}, "report", "write the reports to this `path` with .json and .html (default: FILE's name with -report)")
	flags.Uint64Var(&f.seed, "seed", 0, "a `number` in place of the file's seed")
	cmd.ValidArgsFunction = cobra.FixedCompletions([]string{"yaml", "yml"}, cobra.ShellCompDirectiveFilterFileExt)
	return cmd
}

func describeScenario(w io.Writer, s *scenario.Scenario) {
	fmt.Fprintf(w, "%s: %s for %v, with %s and %s\n", word(s.Name), plural(s.Peers, "peer", "peers"), s.Duration,
		plural(len(s.Workload), "load", "loads"), plural(len(s.Faults), "fault", "faults"))
}

func (t *testnetCLI) runScenario(ctx context.Context, s *scenario.Scenario, f scenarioFlags) (err error) {
	// A long run must not end with nowhere to put its report.
	if err := checkWritable(filepath.Dir(f.report)); err != nil {
		return fmt.Errorf("cannot write the report: %w", err)
	}
	config := scenario.Config{Dir: f.dir, Progress: t.scenarioProgress(s)}
	if !f.simulate {
		if config.Binary, err = os.Executable(); err != nil {
			return err
		}
	}
	if f.dir == "" {
		if config.Dir, err = os.MkdirTemp("", "ringkad-run-"); err != nil {
			return err
		}
	}
	fmt.Fprintln(t.log, "the peers' folders are in", escape(config.Dir))
	report, err := s.Run(ctx, config)
	if f.dir == "" && (ctx.Err() != nil || err == nil && report.Passed) {
		defer os.RemoveAll(config.Dir)
	} else if f.dir == "" {
		fmt.Fprintln(t.log, "the peers' folders are kept, with their logs")
	}
	if err != nil {
		return err
	}
	err = errors.Join(writeReports(report, f.report), show(t.cli, report.Summary, func(w io.Writer) { listChecks(w, report.Summary, f.report) }))
	if err == nil && !report.Passed {
		return errors.New("an expectation has failed; the report has the details")
	}
	return err
}

func checkWritable(dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	file, err := os.CreateTemp(dir, ".report-")
	if err != nil {
		return err
	}
	return errors.Join(file.Close(), os.Remove(file.Name()))
}

func (t *testnetCLI) scenarioProgress(s *scenario.Scenario) func(scenario.Progress) {
	var last scenario.Progress
	return func(p scenario.Progress) {
		if p.Stage == last.Stage && (p.Stage != scenario.Working || p.At < last.At+progressEvery) {
			return
		}
		if last = p; p.Stage == scenario.Working {
			fmt.Fprintf(t.log, "%s, %v of %v: %s, %s\n", p.Stage, p.At, s.Duration, plural(p.Peers, "peer", "peers"), plural(p.Operations, "operation", "operations"))
		} else {
			fmt.Fprintln(t.log, p.Stage)
		}
	}
}

func writeReports(report *scenario.Report, path string) error {
	var page bytes.Buffer
	record, err := json.Marshal(report)
	if err = cmp.Or(err, report.WriteHTML(&page)); err != nil {
		return err
	}
	return errors.Join(os.WriteFile(path+".json", append(record, '\n'), 0o666), os.WriteFile(path+".html", page.Bytes(), 0o666))
}

func listChecks(w io.Writer, s scenario.Summary, path string) {
	columns(w, func(w io.Writer) {
		fmt.Fprintln(w, "check\tverdict\twanted\tgot")
		for _, c := range s.Checks {
			fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", c.Name, c.Verdict, c.Want, escape(c.Got))
		}
	})
	for _, incident := range s.Incidents {
		fmt.Fprintln(w, "incident", escape(incident))
	}
	blamed := slices.DeleteFunc(slices.Clone(s.Findings), func(f history.Finding) bool {
		return !slices.ContainsFunc(s.Checks, func(c scenario.Check) bool { return c.Name == string(f.Kind) && c.Verdict == scenario.Failed })
	})
	for _, f := range blamed[:min(len(blamed), findingsShown)] {
		fmt.Fprintf(w, "%s %s: %s\n", f.Kind, word(f.Key), f.Detail)
	}
	fmt.Fprintf(w, "%s audited; the report is in %s.html and .json\n", plural(s.Audited, "key was", "keys were"), escape(path))
}
