package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/ringkad/ringkad/internal/api"
	"github.com/ringkad/ringkad/protocol"
)

// describeCoverage rounds down, so that only the whole reads as 100%.
func describeCoverage(r api.Reach) string {
	return fmt.Sprintf("%s, covering %g%% of the keyspace", plural(r.Servers, "server", "servers"), math.Floor(1000*r.Coverage)/10)
}

func (c *cli) broadcast() *cobra.Command {
	var p api.Params
	cmd := &cobra.Command{
		Use:   "broadcast TOPIC [MESSAGE]",
		Short: "Send a message to every ringkad server",
		Long: `Send a signed message of up to 16 KiB, from stdin if none is given, to every ringkad
server. Each hands it once to those who "peer listen" there, and keeps nothing.
A peer may send 20 at once, and then 2 a second. Every server can read them.`,
		Example: "  peer broadcast releases 'version 1.4.2 is out'\n  peer broadcast config --prefix 01 < config.json",
		Args:    arguments(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			p.Topic = args[0]
			message, err := c.readValue(cmd.Context(), args[1:], protocol.CheckMessage)
			if err != nil {
				return err
			}
			reach, err := c.client().Broadcast(cmd.Context(), p, message)
			if err != nil {
				return err
			}
			return show(c, reach, func(w io.Writer) { fmt.Fprintln(w, "confirmed by", describeCoverage(reach)) })
		},
	}
	cmd.Flags().Var(parsed[string]{&p.Span.Prefix, notEmpty}, "prefix", "only to the servers whose positions start with these `bits`, such as 01")
	return cmd
}

func (c *cli) listen() *cobra.Command {
	var limit int
	cmd := &cobra.Command{
		Use:   "listen TOPIC",
		Short: "Print the broadcasts on a topic",
		Long: `Print each broadcast on a topic, until interrupted: the peer that signed it, and the
message, quoted if need be. Anyone can send on any topic. Only a server can listen.`,
		Example: "  peer listen releases\n  peer listen releases --limit 1 --json",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			_, err := showLines(c, c.client().Listen(cmd.Context(), api.Params{Topic: args[0]}), limit, func(m api.Message) (string, bool) {
				if m.Listening {
					fmt.Fprintln(c.log, "peer: listening")
				} else if m.Missed > 0 {
					fmt.Fprintf(c.log, "peer: %s came too fast, and got dropped\n", plural(m.Missed, "message", "messages"))
				}
				return m.Origin.String() + " " + word(string(m.Data())), !m.Listening
			})
			return untilInterrupted(err)
		},
	}
	limitFlag(cmd, &limit, "messages")
	return cmd
}

func (c *cli) stats() *cobra.Command {
	return &cobra.Command{
		Use: "stats", Short: "Show the swarm's size, entries and load",
		Long:    "Show the number of ringkad servers, as estimated here and as counted by asking them\nall, and what they report of their entries and load.",
		Example: "  peer stats\n  peer stats --json",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := c.client().Stats(cmd.Context())
			if err != nil {
				return err
			}
			return show(c, s, func(w io.Writer) {
				columns(w, func(w io.Writer) {
					fmt.Fprintf(w, "estimated\t%s\ncounted\t%s\n", plural(s.Estimate, "server", "servers"), describeCoverage(s.Reach))
					fmt.Fprintf(w, "entries\t%s, up to 8 of each\n", plural(int(s.Entries), "copy", "copies"))
					fmt.Fprintf(w, "stored\t%s, and at most %s on one server\n", humanize.IBytes(uint64(s.Bytes.Total)), humanize.IBytes(uint64(s.Bytes.Most)))
					fmt.Fprintf(w, "requests\t%.1f a second, and at most %.1f on one server\n", s.Requests.Total, s.Requests.Most)
				})
			})
		},
	}
}

func (c *cli) query() *cobra.Command {
	var p api.Params
	cmd := &cobra.Command{
		Use:   "query TEXT...",
		Short: "Search the names that peers have made searchable",
		Long: `Search the names that peers have offered with "peer searchable" or "peer share
--searchable", for those that hold every word, in any case. A line is the peer, the
name and its detail. The search widens until it has --limit hits: 10 by default,
and up to 100. Hits are not signed, so each is a lead and no proof.`,
		Example: "  peer query holiday photos --limit 3\n  peer query debian --walk --json",
		Args:    arguments(1, math.MaxInt),
		RunE: func(cmd *cobra.Command, args []string) error {
			p.Text = strings.Join(args, " ")
			found, err := c.client().Query(cmd.Context(), p)
			if err != nil {
				return ifNone(err, "no searchable name holds %.80q", p.Text)
			}
			fmt.Fprintln(c.log, "peer: asked", describeCoverage(found.Reach))
			return show(c, found, func(w io.Writer) {
				for _, hit := range found.Hits {
					fmt.Fprintln(w, hit.Peer, word(hit.Name), word(hit.Detail))
				}
			})
		},
	}
	limitFlag(cmd, &p.Limit, "hits")
	cmd.Flags().BoolVar(&p.Walk, "walk", false, "search by random walks, of up to 512 servers")
	return cmd
}

func (c *cli) searchable() *cobra.Command {
	var stop bool
	cmd := &cobra.Command{
		Use:   "searchable [NAME [DETAIL]]",
		Short: "Let queries find a name at this peer, or list those that they can",
		Long: `Let anyone in the swarm find NAME at this peer with "peer query", across restarts, until
--stop. DETAIL, such as a CID or a key, comes with a hit. With no NAME, list them.`,
		Example: "  peer searchable 'holiday photos 2026' " + exampleCID + "\n  peer searchable\n  peer searchable --stop 'holiday photos 2026'",
		Args:    arguments(0, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if stop && len(args) != 1 {
				return usage(errors.New("--stop takes a NAME, and nothing else"))
			} else if len(args) == 0 {
				return c.listNames(cmd.Context())
			}
			change, outcome := c.client().AddName, "searchable:"
			if stop {
				change, outcome = c.client().RemoveName, "no longer searchable:"
			}
			done, err := change(cmd.Context(), api.Params{Name: args[0], Detail: strings.Join(args[1:], "")})
			if err != nil {
				return ifNone(err, "this peer has no searchable name %.80q", args[0])
			}
			return show(c, done, func(w io.Writer) { fmt.Fprintln(w, outcome, word(args[0])) })
		},
	}
	cmd.Flags().BoolVar(&stop, "stop", false, "take the name out of searches")
	return cmd
}

func (c *cli) listNames(ctx context.Context) error {
	own, err := c.client().Names(ctx)
	if err != nil {
		return err
	} else if len(own.Names) == 0 {
		fmt.Fprintln(c.log, "peer: no name is searchable")
	}
	return show(c, own, func(w io.Writer) {
		for _, name := range own.Names {
			fmt.Fprintln(w, word(name.Name), word(name.Detail))
		}
	})
}
