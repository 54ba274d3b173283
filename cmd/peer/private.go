package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/ringkad/ringkad/internal/api"
	"github.com/ringkad/ringkad/node"
)

func (c *cli) swarmKey() *cobra.Command {
	return &cobra.Command{
		Use: "swarm-key FILE", Short: "Make the secret of a private swarm",
		Long: `Write a new secret to FILE. Peers that run with "--swarm-key FILE" talk only to each
other: to anyone else they send nothing that can be read, and they answer nothing.`,
		Example:           "  peer swarm-key swarm.key\n  peer run --swarm-key swarm.key",
		Args:              arguments(1, 1),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
		RunE: func(_ *cobra.Command, args []string) error {
			if _, err := node.NewSwarmKey(args[0]); err != nil {
				return usage(err)
			}
			return show(c, map[string]string{"file": args[0]}, func(w io.Writer) {
				fmt.Fprintf(w, "copy it to each peer, and start them with: peer run --swarm-key %s\n", quoteForShell(args[0]))
			})
		},
	}
}

// privateFlags are those of "peer run" that keep others out.
type privateFlags struct {
	swarmKey   *string
	publishers []string
}

func (f *privateFlags) register(cmd *cobra.Command) {
	// It is read later, since a flag's error quotes its value, which may be the secret itself.
	cmd.Flags().Var(parsed[*string]{&f.swarmKey, func(path string) (*string, error) { return &path, nil }}, "swarm-key", "talk only to peers that have the secret in this `file`; \"peer swarm-key\" makes one")
	cmd.Flags().StringSliceVar(&f.publishers, "allow-publisher", nil, "hold and read only the entries of the publisher with this `id`; may be repeated")
	_ = cmd.RegisterFlagCompletionFunc("swarm-key", cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)) // fails only for an unknown flag
}

func (f *privateFlags) apply(config *node.Config) (err error) {
	if f.swarmKey != nil {
		config.SwarmKey, err = node.ReadSwarmKey(*f.swarmKey)
	}
	if unread, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("--swarm-key takes the path of a file, not the secret, and this one cannot be read: %w", unread.Err)
	} else if err != nil {
		return err
	}
	for _, text := range given(f.publishers) {
		id, err := api.ParsePeer(text)
		if err != nil {
			return fmt.Errorf("--allow-publisher: %w", err)
		}
		config.Publishers = append(config.Publishers, id)
	}
	return nil
}
