package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/ringkad/ringkad/internal/api"
	"github.com/ringkad/ringkad/internal/doctor"
)

func (c *cli) doctor() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Check the running peer and its machine, and say what to do",
		Long: `Check the bootstrap peers, the swarm's name, reachability, the table, the ring,
the clock, UDP buffers and the disk, and give a remedy for each fault.

It exits with 0 on warnings, and with 1 only if the peer cannot work.`,
		Example: "  peer doctor\n  peer doctor --json | jq '.findings[] | select(.remedy)'",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			var findings []doctor.Finding
			switch health, err := c.client().Health(cmd.Context()); {
			case cmd.Context().Err() != nil:
				return cmd.Context().Err()
			case errors.Is(err, api.ErrNoPeer):
				findings = doctor.ExamineWithout(err, "start one with: peer run --data "+quoteForShell(c.dir), doctor.Survey(c.dir))
			case err != nil:
				findings = doctor.ExamineWithout(err, "read its log, and restart it", doctor.Survey(c.dir))
			default:
				findings = doctor.Examine(health, doctor.Survey(c.dir))
			}
			works := doctor.Works(findings)
			err := show(c, struct {
				Works    bool             `json:"works"`
				Findings []doctor.Finding `json:"findings"`
			}{works, findings}, func(w io.Writer) { printFindings(w, findings) })
			if !works {
				return cmp.Or(err, errors.New("this peer cannot work until the failures are remedied"))
			}
			return err
		},
	}
}

// printFindings treats details as other people's text, which errors may quote.
func printFindings(w io.Writer, findings []doctor.Finding) {
	columns(w, func(w io.Writer) {
		for _, f := range findings {
			fmt.Fprintf(w, "%s\t%s\t%s\n", f.Verdict, f.Check, escape(f.Detail))
			if f.Remedy != "" {
				fmt.Fprintf(w, "\t\tremedy: %s\n", escape(f.Remedy))
			}
		}
	})
}
