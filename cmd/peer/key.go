package main

import (
	"fmt"
	"io"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/spf13/cobra"

	"github.com/ringkad/ringkad/node"
)

func (c *cli) key() *cobra.Command {
	command := func(name, short string, open func(string) (crypto.PrivKey, error)) *cobra.Command {
		return &cobra.Command{
			Use: name + " FILE", Short: short, Example: "  peer key " + name + " team.key",
			Args:              arguments(1, 1),
			ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
			RunE: func(_ *cobra.Command, args []string) error {
				key, err := open(args[0])
				if err != nil {
					return usage(err)
				}
				id, err := peer.IDFromPrivateKey(key)
				if err != nil {
					return err
				}
				return show(c, map[string]peer.ID{"id": id}, func(w io.Writer) { fmt.Fprintln(w, id) })
			},
		}
	}
	return parent(&cobra.Command{
		Use: "key", Short: "Make and show publishing keys that a team can share",
		Example: "  peer key new team.key\n  peer put release 1.4.2 --key team.key",
	},
		command("new", "Write a new key to FILE, and print its publisher id", node.NewKey),
		command("show", "Print the publisher id of the key in FILE", node.ReadKey))
}

func keyFlag(cmd *cobra.Command, key *crypto.PrivKey) {
	cmd.Flags().Var(parsed[crypto.PrivKey]{key, node.ReadKey}, "key", "publish under the key in this `file`, not the peer's own; \"peer key new\" makes one")
	_ = cmd.RegisterFlagCompletionFunc("key", cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)) // fails only for an unknown flag
}
