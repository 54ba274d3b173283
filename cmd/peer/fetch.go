package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/ringkad/ringkad/internal/api"
	"github.com/ringkad/ringkad/node/share"
)

func (c *cli) fetch() *cobra.Command {
	var p api.Params
	var output string
	var list bool
	cmd := &cobra.Command{
		Use:   "fetch CID[/PATH]",
		Short: "Fetch a file or folder by its CID or name",
		Long: `Fetch a file or folder, or a part of it, from whoever provides it. Every block is
checked against the CID.

The output appears only when it is complete. After an interruption, the same command
moves only what is missing. With --name, the argument is a path within the content,
and may be left out.`,
		Example: `  peer fetch ` + exampleCID + ` -o hello.txt
  peer fetch bafybei.../docs --list
  peer fetch bafybei.../docs/manual.txt -o - | less
  peer fetch --name myapp/stable --by 12D3KooW... -o myapp --force --seed`,
		Args: arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			name, err := source(&p, args)
			switch {
			case err != nil:
				return usage(err)
			case list:
				return c.fetchListing(cmd.Context(), p)
			case output == "-" && (p.Force || p.Seed || c.json):
				return usage(errors.New("--force, --seed and --json need a path, not stdout"))
			case output == "-":
				return c.fetchToStdout(cmd.Context(), p)
			case !cmd.Flags().Changed("output"):
				output = name
			}
			return c.fetchToPath(cmd.Context(), p, output)
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&output, "output", "o", "", "the `path` to make, or - for stdout (default: the last name given)")
	flags.BoolVar(&list, "list", false, "list a folder's entries instead")
	flags.StringVar(&p.Key, "name", "", "fetch what the entry under this `key` points at")
	byFlag(cmd, &p)
	flags.BoolVar(&p.Force, "force", false, "replace what is at the path, once the new content is complete")
	flags.BoolVar(&p.Seed, "seed", false, "share it from its new place")
	rateFlag(cmd, &p.Rate, "rate", "most `bytes` a second, such as 2MB (default: no cap)")
	flags.Var(parsed[int64]{&p.MaxBytes, func(text string) (int64, error) { return parseSize("--max-size", text) }}, "max-size", "refuse content of more `bytes` than this (default 64GiB)")
	flags.Int64Var(&p.MaxFiles, "max-files", share.DefaultMaxFiles, "refuse content of more files and folders than this `number`")
	for _, other := range []string{"output", "force", "seed"} {
		cmd.MarkFlagsMutuallyExclusive("list", other)
	}
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)) // fails only for an unknown flag
	return cmd
}

// source fills in what is to be fetched, and returns a name for it.
func source(p *api.Params, args []string) (name string, err error) {
	argument := strings.Join(args, "")
	switch {
	case p.MaxFiles < 1:
		return "", errors.New("--max-files must be 1 or more")
	case p.Key != "":
		p.Within = argument
		return path.Base(path.Join("/", p.Key, argument)), nil
	case p.By != "" || len(args) == 0:
		return "", errors.New("give a CID, or --name KEY; --by goes with --name")
	}
	ref, err := share.ParseRef(argument)
	p.CID, p.Within = ref.CID, ref.Path
	return ref.Base(), err
}

func rateFlag(cmd *cobra.Command, rate *int64, name, usage string) {
	cmd.Flags().Var(parsed[int64]{rate, func(text string) (int64, error) {
		bytes, err := parseSize("--"+name, strings.TrimSuffix(text, "/s"))
		if err == nil && bytes < share.MinRate {
			err = errors.New("the least is 32KiB")
		}
		return bytes, err
	}}, name, usage)
}

// listPublishers shows who disagrees about a name.
func (c *cli) listPublishers(err error) error {
	if failure, ok := errors.AsType[*api.Error](err); ok {
		listEntries(c.log, failure.Entries)
	}
	return err
}

func (c *cli) fetchToPath(ctx context.Context, p api.Params, output string) (err error) {
	if p.Path, err = absolute(output); err != nil {
		return err
	}
	if p.Force && share.Holds(p.Path, ".") {
		return usage(fmt.Errorf("%q holds the working folder, and cannot be replaced; name something inside it", output))
	}
	start, bar := time.Now(), c.newBar("fetching")
	done, err := c.client().Fetch(ctx, p, bar.set)
	if bar.clear(); err != nil {
		if errors.Is(err, context.Canceled) {
			fmt.Fprintln(c.log, "peer: the same command goes on from here")
		} else if errors.Is(err, share.ErrExists) {
			err = describedError{err, err.Error() + "; choose another path, or replace it with --force"}
		}
		return c.listPublishers(err)
	}
	return show(c, done, func(w io.Writer) {
		fmt.Fprintf(w, "%s: %s, %s, in %.1f s", word(output), plural(int(done.Files), "file", "files"), humanize.IBytes(uint64(done.Total)), time.Since(start).Seconds())
		if done.Received < done.Total {
			fmt.Fprintf(w, "; only %s had to be moved", humanize.IBytes(uint64(done.Received)))
		}
		if fmt.Fprintln(w); p.Seed {
			fmt.Fprintln(w, "shared as", done.CID)
		}
	})
}

func (c *cli) fetchToStdout(ctx context.Context, p api.Params) error {
	bar := c.newBar("fetching")
	defer bar.clear()
	text := &terminalText{to: c.out}
	err := c.client().Content(ctx, p, func(size int64) io.Writer {
		if isTerminal(c.out) {
			return text
		}
		return io.MultiWriter(c.out, bar.counting(size))
	})
	return c.listPublishers(cmp.Or(err, text.flush()))
}

func (c *cli) fetchListing(ctx context.Context, p api.Params) error {
	listing, err := c.client().Listing(ctx, p)
	if err != nil {
		return c.listPublishers(err)
	}
	return show(c, listing, func(w io.Writer) {
		columns(w, func(w io.Writer) {
			for _, e := range listing.Entries {
				switch name := word(e.Name); e.Kind {
				case share.File:
					fmt.Fprintf(w, "%s\t%d\t%s\n", e.CID, e.Size, name)
				case share.Folder:
					fmt.Fprintf(w, "%s\t-\t%s/\n", e.CID, name)
				case share.Symlink:
					fmt.Fprintf(w, "%s\t-\t%s -> %s\n", e.CID, name, word(e.Target))
				}
			}
		})
	})
}
