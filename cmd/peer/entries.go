package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/spf13/cobra"

	"github.com/ringkad/ringkad/internal/api"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/protocol"
)

// onKey completes a command whose first argument is a key, with --subkey.
func onKey(cmd *cobra.Command, p *api.Params, run func(ctx context.Context, rest []string) error) *cobra.Command {
	cmd.Flags().StringVar(&p.Subkey, "subkey", "", "one of many entries under the key")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		p.Key = args[0]
		if err := protocol.CheckKey(p.Key, p.Subkey); err != nil {
			return usage(err)
		}
		return run(cmd.Context(), args[1:])
	}
	return cmd
}

func byFlag(cmd *cobra.Command, p *api.Params) {
	cmd.Flags().Var(parsed[peer.ID]{&p.By, api.ParsePeer}, "by", "only the entry of the publisher with this `id`")
}

func (c *cli) put() *cobra.Command {
	var p api.Params
	cmd := &cobra.Command{
		Use:   "put KEY [VALUE]",
		Short: "Store a value of up to 64 KiB",
		Long: `Store a value of up to 64 KiB, from stdin if no VALUE is given, on the 8 servers
closest to KEY. It returns once a majority has it on disk, and keeps sending.

Without --ttl the peer renews the entry while it runs, and the entry lives 7
days beyond. Entries are signed, not encrypted: anyone in the swarm can read them.
For anything larger, use "peer share".`,
		Example: `  peer put greeting hello
  peer put config --ttl 12h < config.json
  peer put services 10.0.0.7:5432 --subkey postgres
  peer put ann@example.org Ann --index users
  peer put -- offset -7`,
		Args: arguments(1, 2),
	}
	ttlFlag(cmd, &p, "the entry")
	indexFlag(cmd, &p)
	keyFlag(cmd, &p.Signer)
	return onKey(cmd, &p, func(ctx context.Context, rest []string) error {
		value, err := c.readValue(ctx, rest, protocol.Value.CheckValue)
		if err != nil {
			return err
		}
		receipt, err := c.client().Put(ctx, p, value)
		if err != nil {
			return err
		}
		return c.showReceipt("stored", receipt)
	})
}

// readValue reads no more of stdin than it takes to see that it is too long.
func (c *cli) readValue(ctx context.Context, args []string, check func([]byte) error) ([]byte, error) {
	source := c.in
	if len(args) > 0 {
		source = strings.NewReader(args[0])
	} else {
		c.prompt("Type the value, and end it with Ctrl-D.")
	}
	// A read of stdin cannot be cancelled, and there is nothing to clean up yet.
	defer context.AfterFunc(ctx, func() { os.Exit(exitFailed) })()
	value, err := io.ReadAll(io.LimitReader(source, node.MaxValue+1))
	if err != nil {
		return nil, usage(fmt.Errorf("cannot read the value: %w", err))
	}
	return value, usage(check(value))
}

func (c *cli) prompt(text string) {
	if f, ok := c.in.(*os.File); ok && isTerminal(f) {
		fmt.Fprintln(c.log, text)
	}
}

func (c *cli) showReceipt(verb string, r api.Receipt) error {
	return show(c, r, func(w io.Writer) { describeReceipt(w, verb, r) })
}

func describeReceipt(w io.Writer, verb string, r api.Receipt) {
	fmt.Fprintf(w, "%s on %d of %s", verb, r.Copies, plural(r.Holders, "holder", "holders"))
	if r.Copies < r.Holders {
		fmt.Fprint(w, " so far")
	} else if r.Holders == 1 {
		fmt.Fprint(w, " (a swarm of one)")
	}
	fmt.Fprintf(w, ", as publisher %s\n", r.Publisher)
}

func (c *cli) del() *cobra.Command {
	var p api.Params
	cmd := &cobra.Command{
		Use:     "del KEY",
		Short:   "Delete this publisher's entry",
		Long:    "Delete this publisher's value or count. Those of other publishers stay.",
		Example: "  peer del greeting\n  peer del services --subkey postgres",
		Args:    arguments(1, 1),
	}
	indexFlag(cmd, &p)
	keyFlag(cmd, &p.Signer)
	return onKey(cmd, &p, func(ctx context.Context, _ []string) error {
		receipt, err := c.client().Delete(ctx, p)
		if err != nil {
			return ifNone(err, "this publisher has no entry under %s; only an entry's own publisher can delete it", describeKey(p))
		}
		return c.showReceipt("deleted", receipt)
	})
}

func (c *cli) get() *cobra.Command {
	var p api.Params
	var all bool
	cmd := &cobra.Command{
		Use:   "get KEY",
		Short: "Print a value, or a counter's total",
		Long: `Print a value: its exact bytes, or, on a terminal, with control characters escaped.

Anyone can write to any key. If publishers disagree, get lists them and exits
with 4. Name the one that you trust with --by.`,
		Example: "  peer get greeting\n  peer get config > config.json\n  peer get release --by 12D3KooW...\n  peer get release --all --json",
		Args:    arguments(1, 1),
	}
	byFlag(cmd, &p)
	indexFlag(cmd, &p)
	cmd.Flags().BoolVar(&all, "all", false, "list every publisher's value or count")
	return onKey(cmd, &p, func(ctx context.Context, _ []string) error {
		get := c.getOne
		if all {
			get = c.getAll
		}
		return ifNone(get(ctx, p), "there is no entry under %s", describeKey(p))
	})
}

func (c *cli) getOne(ctx context.Context, p api.Params) error {
	e, err := c.client().Get(ctx, p)
	if failure, ok := errors.AsType[*api.Error](err); ok && len(failure.Entries) > 0 {
		c.warnIfStale(failure.Entries[0])
		// The list is no result: a script must not take it for the value.
		if listEntries(c.log, failure.Entries); c.json {
			return errors.Join(err, show(c, failure, nil))
		}
	}
	if err != nil {
		return err
	}
	c.warnIfStale(e)
	return show(c, e, func(w io.Writer) {
		value := string(e.Value())
		if isTerminal(c.out) {
			value = strings.TrimSuffix(escape(value), "\n") + "\n"
		}
		_, _ = io.WriteString(w, value)
	})
}

func (c *cli) getAll(ctx context.Context, p api.Params) error {
	found, err := c.client().GetAll(ctx, p)
	if err != nil {
		return err
	}
	c.warnIfStale(found.Entries[0])
	return show(c, found, func(w io.Writer) { listEntries(w, found.Entries) })
}

// listEntries quotes a value that would not stay one safe field.
func listEntries(w io.Writer, entries []api.Entry) {
	for _, e := range entries {
		fmt.Fprintf(w, "%s %s\n", e.Publisher, word(string(e.Value())))
	}
}

func (c *cli) warnIfStale(e api.Entry) {
	if e.Stale {
		fmt.Fprintln(c.log, "peer: this peer is cut off from the swarm, so the value is possibly stale")
	}
}

func describeKey(p api.Params) string {
	text := fmt.Sprintf("%.80q", p.Key)
	if p.Subkey != "" {
		text += fmt.Sprintf(", subkey %.80q", p.Subkey)
	}
	if p.Index != "" {
		text += fmt.Sprintf(" in index %.80q", p.Index)
	}
	if p.By != "" {
		text += " by " + p.By.String()
	}
	return text
}
