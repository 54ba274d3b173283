package main

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/ringkad/ringkad/internal/api"
)

const exampleName = "k51qzi5uqu5dlvj2baxnqndepeb86cbk3ng7n3i46uzyxzyqj2xjonzllnv0v8"

func (c *cli) name() *cobra.Command {
	return parent(&cobra.Command{
		Use: "name", Short: "Publish and resolve IPNS names",
		Example: "  peer name publish \"$(peer share site)\"\n  peer name resolve " + exampleName,
	}, c.publishName(), c.resolveName())
}

func (c *cli) publishName() *cobra.Command {
	var p api.Params
	var stop bool
	cmd := &cobra.Command{
		Use:   "publish PATH",
		Short: "Point this peer's name, or a key's, at a CID or an IPFS path",
		Long: `Point this peer's IPNS name, or that of --key, at a CID or an IPFS path, and print
the name. The peer republishes it, across restarts, until --stop or until another
peer publishes under the same key.`,
		Example: "  peer name publish " + exampleCID + "\n  peer name publish /ipfs/" + exampleCID + " --key team.key\n  peer name publish --stop",
		Args:    arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if stop == (len(args) == 1) {
				return usage(errors.New("give either a PATH or --stop"))
			} else if stop {
				r, err := c.client().StopName(cmd.Context(), p)
				if err != nil {
					return ifNone(err, "this peer does not republish that key's name")
				}
				return show(c, r, func(w io.Writer) {
					fmt.Fprintf(w, "%s is no longer republished, and expires by %s\n", r.Name, r.Expires.Format(time.RFC3339))
				})
			}
			p.Value = args[0]
			if _, err := api.ParsePath(p.Value); err != nil {
				return usage(err)
			}
			r, err := c.client().PublishName(cmd.Context(), p)
			if err != nil {
				return err
			}
			return show(c, r, func(w io.Writer) { fmt.Fprintln(w, r.Name) })
		},
	}
	flags := cmd.Flags()
	flags.Var(parsed[time.Duration]{&p.Lifetime, api.ParseTTL}, "lifetime", "the `time` for which each signature holds (default: 48h)")
	flags.Var(parsed[time.Duration]{&p.TTL, api.ParseTTL}, "ttl", "the `time` for which readers may cache it (default: 5m)")
	flags.BoolVar(&stop, "stop", false, "stop republishing; the name lasts until its record expires")
	cmd.MarkFlagsMutuallyExclusive("stop", "lifetime")
	cmd.MarkFlagsMutuallyExclusive("stop", "ttl")
	keyFlag(cmd, &p.Signer)
	return cmd
}

func (c *cli) resolveName() *cobra.Command {
	return &cobra.Command{
		Use: "resolve NAME", Short: "Print the path that an IPNS name or a peer id points at",
		Example: "  peer name resolve " + exampleName + "\n  peer fetch \"$(peer name resolve " + exampleName + ")\" -o site",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			name, err := api.ParseName(args[0])
			if err != nil {
				return usage(err)
			}
			r, err := c.client().ResolveName(cmd.Context(), api.Params{Name: name.String()})
			if err != nil {
				return ifNone(err, "the swarm has no record of %s", name)
			}
			return show(c, r, func(w io.Writer) { fmt.Fprintln(w, escape(r.Value)) })
		},
	}
}
