// Command peer runs a ringkad peer, and talks to one that is running.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/adrg/xdg"
	"github.com/spf13/cobra"

	"github.com/ringkad/ringkad/internal/api"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/testnet"
)

// The exit codes.
const (
	exitFailed   = 1
	exitUsage    = 2
	exitNone     = 3
	exitConflict = 4
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process the hard way.
	context.AfterFunc(ctx, stop)
	os.Exit((&cli{in: os.Stdin, out: os.Stdout, log: os.Stderr}).execute(ctx, os.Args[1:]))
}

// cli is one run of the command.
type cli struct {
	in       io.Reader
	out, log *os.File // results, and everything else
	dir      string
	json     bool
	// parsed is set once the arguments have passed cobra; errors before are usage.
	parsed bool
	// jsonLog is set once the log is in JSON, where a plain line would break its reader.
	jsonLog *slog.Logger
}

func (c *cli) execute(ctx context.Context, args []string) int {
	root := c.root()
	shieldNegatives(root, args)
	root.SetArgs(args)
	root.SetOut(c.out)
	root.SetErr(c.log)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	code, advice := c.explain(cmd, err)
	if c.jsonLog != nil {
		c.jsonLog.Error("failed", "error", describe(err))
	} else {
		fmt.Fprintf(c.log, "peer: %s\n%s", escape(describe(err)), advice)
	}
	return code
}

func describe(err error) string {
	if errors.Is(err, context.Canceled) && !errors.As(err, new(describedError)) {
		return "interrupted"
	}
	return err.Error()
}

// explain returns an error's exit code, and a line on what to do about it.
func (c *cli) explain(cmd *cobra.Command, err error) (code int, advice string) {
	failure, _ := errors.AsType[*api.Error](err)
	switch {
	case !c.parsed:
		return exitUsage, fmt.Sprintf("See '%s --help'.\n", cmd.CommandPath())
	case errors.As(err, new(usageError)), errors.Is(err, node.ErrInvalid), errors.Is(err, testnet.ErrNoSuchPeer):
		return exitUsage, ""
	case errors.Is(err, node.ErrNotFound):
		return exitNone, ""
	case failure != nil && failure.Status == http.StatusConflict:
		if cmd.Flags().Lookup("all") == nil {
			return exitConflict, "Choose one with --by PUBLISHER.\n"
		}
		return exitConflict, "Choose one with --by PUBLISHER, or get them all with --all.\n"
	case errors.Is(err, api.ErrNoPeer):
		return exitFailed, fmt.Sprintf("Start one with: peer run --data %s\n", quoteForShell(c.dir))
	case errors.Is(err, node.ErrCutOff):
		return exitFailed, "Check the network and the bootstrap peers. If the other servers are gone for good, restart this one with: peer run --found\n"
	}
	return exitFailed, ""
}

// usageError is wrong input that cobra cannot see.
type usageError struct{ error }

func usage(err error) error {
	if err == nil {
		return nil
	}
	return usageError{err}
}

// describedError keeps an error's identity under other words.
type describedError struct {
	error
	text string
}

func (e describedError) Error() string { return e.text }
func (e describedError) Unwrap() error { return e.error }

// ifNone says what it is that was not found.
func ifNone(err error, format string, args ...any) error {
	if errors.Is(err, node.ErrNotFound) {
		return describedError{err, fmt.Sprintf(format, args...)}
	}
	return err
}

func (c *cli) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "peer",
		Short: "A Kademlia peer on libp2p",
		Long: `A Kademlia peer on libp2p. "peer run" serves a data folder, and the other
commands talk to it.

Exit codes: 0 done; 1 failed, or could not find out; 2 wrong usage or input;
3 the responsible peers answered, and there is none; 4 publishers disagree.`,
		Example: `  peer demo
  peer run &
  peer put greeting hello
  peer get greeting`,
		SilenceUsage: true, SilenceErrors: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if c.dir == "" {
				return errors.New("--data is empty")
			}
			err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
			c.parsed = err == nil
			return err
		},
	}
	root.PersistentFlags().StringVar(&c.dir, "data", cmp.Or(os.Getenv("RINGKAD_DATA"), filepath.Join(xdg.DataHome, "ringkad")), "the peer's data `folder`, also set by RINGKAD_DATA")
	root.PersistentFlags().BoolVar(&c.json, "json", false, "print the result as JSON")
	_ = root.MarkPersistentFlagDirname("data") // fails only for an unknown flag
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Running a peer:", []*cobra.Command{c.run(), c.status(), c.ring(), c.ui(), c.doctor(), c.bench(), c.key(), c.swarmKey(), c.backup(), c.restore(), c.version()}},
		{"Entries:", []*cobra.Command{c.put(), c.get(), c.del(), c.add(), c.scan(), c.watch(), c.batch(), c.trace()}},
		{"Files:", []*cobra.Command{c.share(), c.shares(), c.unshare(), c.fetch()}},
		{"The whole swarm:", []*cobra.Command{c.broadcast(), c.listen(), c.stats(), c.query(), c.searchable()}},
		{"Peers, providers and names:", []*cobra.Command{c.provide(), c.providers(), c.findPeer(), c.closest(), c.name()}},
		{"Local swarms:", []*cobra.Command{c.demo(), c.testnet()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	return root
}

// parent returns a command that only holds others.
func parent(cmd *cobra.Command, children ...*cobra.Command) *cobra.Command {
	cmd.AddCommand(children...)
	cmd.Args = cobra.NoArgs // makes an unknown child an error
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	return cmd
}

// arguments checks their number, and shows the right form if it is wrong.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("got %d arguments; the form is: %s", len(args), cmd.UseLine())
		}
		return nil
	}
}

// client waits a moment for a peer, so that "peer run &" can be the line before.
func (c *cli) client() api.Client { return api.Client{Dir: c.dir, Grace: 500 * time.Millisecond} }
