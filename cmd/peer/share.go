package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/ringkad/ringkad/internal/api"
)

func (c *cli) share() *cobra.Command {
	var p api.Params
	cmd := &cobra.Command{
		Use:   "share PATH",
		Short: "Share a file or folder, and print its CID",
		Long: `Share a file or folder of any size, and print the CID by which anyone can fetch it.

The peer serves it from where it is, across restarts, until "peer unshare" or until
a file changes. Names that start with a dot are left out, and a symlink is shared as
a link. Nothing is encrypted, and the swarm sees the CID.`,
		Example: `  peer share video.mp4
  peer share site/ --hidden
  peer share dist/ --name myapp/stable --key team.key`,
		Args:              arguments(1, 1),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if p.Path, err = absolute(args[0]); err != nil {
				return err
			}
			if p.Key == "" && (p.Signer != nil || cmd.Flags().Changed("name")) {
				return usage(errors.New("--name needs a key that is not empty, and --key needs --name"))
			}
			bar := c.newBar("reading")
			shared, err := c.client().Share(cmd.Context(), p, bar.set)
			if bar.clear(); err != nil {
				return err
			}
			c.remark(shared, p.Key)
			return show(c, shared, func(w io.Writer) { fmt.Fprintln(w, shared.CID) })
		},
	}
	cmd.Flags().BoolVar(&p.Hidden, "hidden", false, "take in the names that start with a dot")
	cmd.Flags().BoolVar(&p.Searchable, "searchable", false, "let \"peer query\" find the last part of PATH, with the CID")
	cmd.Flags().StringVar(&p.Key, "name", "", "also point the entry under this `key` at it, for \"peer fetch --name\"")
	keyFlag(cmd, &p.Signer)
	return cmd
}

func absolute(path string) (string, error) {
	if path == "" {
		return "", usage(errors.New("the path is empty"))
	}
	return filepath.Abs(path)
}

// remark says what a user might not expect of a new share.
func (c *cli) remark(s api.Share, name string) {
	if s.Hidden > 0 {
		fmt.Fprintf(c.log, "peer: left out %s; --hidden takes them in\n", plural(int(s.Hidden), "hidden file or folder", "hidden files or folders"))
	}
	if info, err := os.Lstat(s.Path); err == nil && info.Mode()&fs.ModeSymlink != 0 {
		fmt.Fprintf(c.log, "peer: %s is a symlink, so only the link is shared, not what it leads to\n", word(s.Path))
	}
	for _, earlier := range s.Earlier {
		fmt.Fprintf(c.log, "peer: an earlier share of this path is still served; end it with: peer unshare %s\n", earlier)
	}
	if name != "" {
		fmt.Fprintf(c.log, "peer: others get it with: peer fetch --name %s --by %s\n", quoteForShell(name), s.Publisher)
	}
}

func (c *cli) shares() *cobra.Command {
	return &cobra.Command{
		Use: "shares", Short: "List what this peer shares",
		Long:    "List what this peer shares, oldest first, and why any of it is no longer served.",
		Example: "  peer shares\n  peer shares --json",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			found, err := c.client().Shares(cmd.Context())
			if err != nil {
				return err
			} else if len(found.Shares) == 0 {
				fmt.Fprintln(c.log, "peer: nothing is shared")
			}
			return show(c, found, func(w io.Writer) { columns(w, func(w io.Writer) { listShares(w, found.Shares) }) })
		},
	}
}

func listShares(w io.Writer, shares []api.Share) {
	for _, s := range shares {
		state := "served"
		if s.Problem != "" {
			state = "not served: " + escape(s.Problem)
		} else if !s.Announced {
			state = "served, but not announced yet"
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", s.CID, humanize.IBytes(uint64(s.Bytes)), plural(int(s.Files), "file", "files"), word(s.Path), state)
	}
}

func (c *cli) unshare() *cobra.Command {
	var p api.Params
	cmd := &cobra.Command{
		Use: "unshare CID", Short: "Stop sharing; the files stay",
		Long:    "Stop serving and announcing a share, and take it out of searches. Its files stay,\nand so does a --name that points at it, until \"peer del\".",
		Example: "  peer unshare " + exampleCID,
	}
	return onArgument(cmd, &p.CID, api.ParseCID, func(ctx context.Context) error {
		ended, err := c.client().Unshare(ctx, p)
		if err != nil {
			return ifNone(err, "this peer does not share %s; \"peer shares\" lists what it does", p.CID)
		}
		return show(c, ended, func(w io.Writer) {
			for _, s := range ended.Shares {
				fmt.Fprintln(w, "no longer shared:", word(s.Path))
			}
		})
	})
}
