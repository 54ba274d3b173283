package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/spf13/cobra"

	"github.com/ringkad/ringkad/node"
)

func (c *cli) key() *cobra.Command {
	command := func(use, short, example string, least int, open func(string) (crypto.PrivKey, error)) *cobra.Command {
		return &cobra.Command{
			Use: use, Short: short, Example: example,
			Args:              arguments(least, 1),
			ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
			RunE: func(_ *cobra.Command, args []string) error {
				if len(args) == 0 {
					return c.showID(c.ownID())
				}
				key, err := open(args[0])
				if err != nil {
					return usage(err)
				}
				return c.showID(peer.IDFromPrivateKey(key))
			},
		}
	}
	cmd := parent(&cobra.Command{
		Use: "key", Short: "Show the peer's own key id, or make a key that a team can share",
		Example: "  peer key\n  peer key new team.key\n  peer put release 1.4.2 --key team.key",
	},
		command("new FILE", "Write a new key to FILE, and print its publisher id", "  peer key new team.key", 1, node.NewKey),
		command("show [FILE]", "Print the id of the key in FILE, or of the peer's own", "  peer key show team.key", 0, node.ReadKey))
	cmd.RunE = func(*cobra.Command, []string) error { return c.showID(c.ownID()) }
	return cmd
}

// ownID needs no running peer.
func (c *cli) ownID() (peer.ID, error) {
	key, err := node.ReadKey(filepath.Join(c.dir, node.IdentityFile))
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("%s has no key yet; \"peer run\" makes one, and \"peer key new FILE\" one for a team", c.dir)
	} else if err != nil {
		return "", err
	}
	return peer.IDFromPrivateKey(key)
}

func (c *cli) showID(id peer.ID, err error) error {
	if err != nil {
		return err
	}
	return show(c, map[string]peer.ID{"id": id}, func(w io.Writer) { fmt.Fprintln(w, id) })
}

func keyFlag(cmd *cobra.Command, key *crypto.PrivKey) {
	cmd.Flags().Var(parsed[crypto.PrivKey]{key, node.ReadKey}, "key", "publish under the key in this `file`, not the peer's own; \"peer key new\" makes one")
	_ = cmd.RegisterFlagCompletionFunc("key", cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)) // fails only for an unknown flag
}
