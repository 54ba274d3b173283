package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ringkad/ringkad/internal/api"
	"github.com/ringkad/ringkad/node"
)

// shield makes an argument that starts with a dash no flag. Real ones never hold it.
const shield = "\x00"

func (c *cli) add() *cobra.Command {
	var p api.Params
	cmd := &cobra.Command{
		Use:   "add KEY N",
		Short: "Add to a counter",
		Long: `Add N, which may be negative, to a counter. "peer get" prints the total.

Each peer adds to a share of its own, so no add is lost to another. Anyone can add
to any counter: "peer get --all" lists each publisher's count, and --by picks one.
An add that fails prints an id. Repeat it on the same peer with --id, and it counts once.`,
		Example: "  peer add hits 1\n  peer add hits -7\n  peer add stock 12 --subkey bolts --id delivery-481",
		Args:    arguments(2, 2),
	}
	cmd.Flags().Var(parsed[string]{&p.ID, notEmpty}, "id", "a `token` under which this add counts once, for 30 days")
	ttlFlag(cmd, &p, "this peer's whole share")
	keyFlag(cmd, &p.Signer)
	return onKey(cmd, &p, func(ctx context.Context, rest []string) error {
		n, err := api.ParseAmount(strings.TrimPrefix(rest[0], shield))
		if err != nil {
			return usage(err)
		}
		// The id is ours, so that there is one even if the peer dies before it answers.
		if p.N, p.Key = &n, strings.TrimPrefix(p.Key, shield); p.ID == "" {
			p.ID = rand.Text()
		}
		r, err := c.client().Add(ctx, p)
		if errors.Is(err, node.ErrInvalid) || errors.Is(err, api.ErrNoPeer) {
			return err
		} else if err != nil {
			return describedError{err, fmt.Sprintf("%s\nTo count it once, repeat the command with: --id %s", describe(err), quoteForShell(p.ID))}
		}
		return show(c, r, func(w io.Writer) {
			if r.Holders == 0 { // its share is from before a restore, or has gone
				fmt.Fprintln(w, "that id has been counted, so nothing was added")
				return
			}
			describeReceipt(w, fmt.Sprintf("added %d, which makes this publisher's count %d,", n, *r.Count), r)
		})
	})
}

// shieldNegatives lets "peer add" take a negative number with no "--" before it.
func shieldNegatives(root *cobra.Command, args []string) {
	cmd, _, _ := root.Find(args)
	if cmd == nil || cmd.CommandPath() != "peer add" {
		return
	}
	for i := 1; i < len(args) && args[i-1] != "--"; i++ {
		name, isFlag := strings.CutPrefix(args[i-1], "--")
		flag := cmd.Flag(name)
		_, err := strconv.ParseFloat(args[i], 64)
		if err == nil && args[i][0] == '-' && (!isFlag || flag == nil || flag.NoOptDefVal != "") {
			args[i] = shield + args[i]
		}
	}
}
