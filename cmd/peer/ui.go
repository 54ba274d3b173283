package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/ringkad/ringkad/internal/dashboard"
)

const uiHelp = `
It prints an address on 127.0.0.1 to open in a browser, and serves until it is
interrupted. The address ends in a token: anyone on this machine who has it can use the page.`

func (c *cli) ui() *cobra.Command {
	var config dashboard.Config
	return withPort(&config, &cobra.Command{
		Use: "ui", Short: "Watch this peer in a browser", Example: "  peer ui", Args: arguments(0, 0),
		Long: "Watch this peer in a browser: its table, its ring, lookups and their latency." + uiHelp,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if _, err := c.client().Status(cmd.Context()); err != nil {
				return err
			}
			config.Dir = c.dir
			return c.serveDashboard(cmd.Context(), config)
		},
	})
}

func (t *testnetCLI) ui() *cobra.Command {
	config := dashboard.Config{Testnet: &t.Processes}
	cmd := t.command("ui", "", "Watch and control the testnet in a browser", arguments(0, 0), func(ctx context.Context, _ []string) error {
		return t.serveDashboard(ctx, config)
	})
	cmd.Long = "Watch the testnet in a browser, and kill, add and partition its peers." + uiHelp
	return withPort(&config, cmd)
}

func withPort(config *dashboard.Config, cmd *cobra.Command) *cobra.Command {
	cmd.Flags().Uint16Var(&config.Port, "port", 0, "the `port` to serve on (default: a free one)")
	return cmd
}

func (c *cli) serveDashboard(ctx context.Context, config dashboard.Config) error {
	return dashboard.Serve(ctx, config, func(url string) error {
		fmt.Fprintln(c.log, "peer: open this in a browser, and stop with Ctrl-C")
		return show(c, map[string]string{"url": url}, func(w io.Writer) { fmt.Fprintln(w, url) })
	})
}
