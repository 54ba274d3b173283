package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/spf13/cobra"

	"github.com/ringkad/ringkad/internal/api"
	"github.com/ringkad/ringkad/node"
)

// showLines prints a stream as it comes, up to limit lines unless that is zero, and
// returns how many it printed. Text returns an item's line for people, and whether
// it is a result at all.
func showLines[T any](c *cli, lines iter.Seq2[api.Line[T], error], limit int, text func(T) (string, bool)) (count int, err error) {
	out := api.NewLineWriter(c.out, nil)
	defer func() { err = cmp.Or(err, out.Close()) }()
	for line, err := range lines {
		if err != nil {
			return count, err
		}
		shown, result := text(line.Item)
		switch {
		case !result:
			continue
		case c.json:
			_, err = out.Write(line.JSON)
		default:
			_, err = io.WriteString(out, shown+"\n")
		}
		if count++; err != nil || count == limit {
			return count, err
		}
	}
	return count, nil
}

// untilInterrupted is for a stream to which Ctrl-C is the ordinary end.
func untilInterrupted(err error) error {
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

func spanFlags(cmd *cobra.Command, p *api.Params) {
	cmd.Flags().StringVar(&p.Span.Prefix, "prefix", "", "only the subkeys that start with this `text`")
	cmd.Flags().StringVar(&p.Span.From, "from", "", "the lowest `subkey` to include")
	cmd.Flags().StringVar(&p.Span.To, "to", "", "the lowest `subkey` to leave out")
	byFlag(cmd, p)
}

func (c *cli) scan() *cobra.Command {
	var p api.Params
	cmd := &cobra.Command{
		Use:   "range KEY",
		Short: "List a key's subkeys in order, or an index's items",
		Long: `List the entries under KEY in the order of their subkeys' bytes: on each line a
subkey and its value, quoted if need be. With --index in place of KEY, list that
index's items.

The range runs from --from up to, but without, --to. A subkey that several
publishers have written has a line for each; --json names them, and --by picks one.`,
		Example: `  peer range services
  peer range log --from 2027-01 --to 2027-02
  peer range log --reverse --limit 10 --json
  peer range --index users --prefix ann`,
		Args: func(cmd *cobra.Command, args []string) error {
			if p.Index == "" {
				return arguments(1, 1)(cmd, args)
			} else if len(args) > 0 {
				return errors.New("a range is of a KEY or of an --index, not both; narrow an index with --prefix")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				p.Key = args[0]
			}
			count, err := showLines(c, c.client().Range(cmd.Context(), p), 0, func(item api.Item) (string, bool) {
				key, subkey := item.Names()
				if p.Index != "" {
					subkey = key
				}
				return word(subkey) + " " + word(string(item.Value())), true
			})
			if err == nil && count == 0 {
				return ifNone(node.ErrNotFound, "there is no entry in that range of %.80q", cmp.Or(p.Index, p.Key))
			}
			return err
		},
	}
	spanFlags(cmd, &p)
	indexFlag(cmd, &p)
	limitFlag(cmd, &p.Limit, "entries")
	cmd.Flags().BoolVar(&p.Span.Reverse, "reverse", false, "go from the highest to the lowest")
	return cmd
}

func (c *cli) watch() *cobra.Command {
	var p api.Params
	var limit int
	cmd := &cobra.Command{
		Use:   "watch KEY",
		Short: "Print a key's entries, and then their changes",
		Long: `Print the entries under KEY, and then each change as it is stored, until
interrupted. A line is "put SUBKEY VALUE", "delete SUBKEY" or "expire SUBKEY".

A watch never goes back to an older version. If versions come faster than they are
read, it skips to the latest.`,
		Example: "  peer watch config\n  peer watch services --prefix db- --json",
		Args:    arguments(1, 1),
	}
	spanFlags(cmd, &p)
	limitFlag(cmd, &limit, "lines")
	onKey(cmd, &p, func(ctx context.Context, _ []string) error {
		_, err := showLines(c, c.client().Watch(ctx, p), limit, func(e api.Event) (string, bool) {
			if e.Item == nil {
				note := "up to date, and watching"
				if e.Event == node.Interrupted {
					note = "the key's holders are out of reach; still trying"
				}
				fmt.Fprintln(c.log, "peer:", note)
				return "", false
			}
			_, subkey := e.Names()
			line := string(e.Event) + " " + word(subkey)
			if e.Event == node.Stored {
				line += " " + word(string(e.Value()))
			}
			return line, true
		})
		return untilInterrupted(err)
	})
	for _, flag := range []string{"prefix", "from", "to"} {
		cmd.MarkFlagsMutuallyExclusive("subkey", flag)
	}
	return cmd
}
