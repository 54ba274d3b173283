package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/spf13/cobra"

	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/storage"
)

func (c *cli) backup() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save the running peer's identity, contacts and data",
		Long: `Save the running peer's identity, contacts, entries, renewals, shares and names,
as of one moment. FILE appears once it is complete; "-" is stdout.

The backup holds private keys, so only you can read it. Shared files are not in it.`,
		Example:           "  peer backup monday.backup\n  peer backup - | gzip > monday.backup.gz",
		Args:              arguments(1, 1),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
		RunE: func(cmd *cobra.Command, args []string) error {
			file, write := args[0], func(w io.Writer) error { return c.client().Backup(cmd.Context(), w) }
			switch old, err := os.Lstat(file); {
			case file == "":
				return usage(errors.New("FILE is empty"))
			case file == "-" && (c.json || isTerminal(c.out)):
				return usage(errors.New("a backup is neither text nor JSON; name a file, or redirect stdout"))
			case file == "-":
				return write(c.out)
			case err == nil && !old.Mode().IsRegular():
				return usage(fmt.Errorf("%s is not a plain file; name one", file))
			case err == nil && !force:
				return usage(fmt.Errorf("%s exists; --force replaces it once the new backup is complete", file))
			}
			return c.saveBackup(file, write)
		},
	}
	cmd.Flags().BoolVar(&force, "force", false, "replace FILE, once the new backup is complete")
	return cmd
}

func (c *cli) saveBackup(file string, write func(io.Writer) error) error {
	draft, err := os.CreateTemp(filepath.Dir(file), ".ringkad-backup-*") // for its owner only
	if err != nil {
		return fmt.Errorf("cannot write to the folder of %s: %w", file, errors.Unwrap(err))
	}
	defer os.Remove(draft.Name())
	bar := c.newBar("saving")
	err = write(io.MultiWriter(draft, bar.counting(0)))
	bar.clear()
	size, seekErr := draft.Seek(0, io.SeekCurrent)
	if err := errors.Join(err, seekErr, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft.Name(), file); err != nil {
		return err
	}
	return show(c, struct {
		File  string `json:"file"`
		Bytes int64  `json:"bytes"`
	}{file, size}, func(w io.Writer) { fmt.Fprintf(w, "saved %s to %s\n", humanize.IBytes(uint64(size)), escape(file)) })
}

func (c *cli) restore() *cobra.Command {
	return &cobra.Command{
		Use:   "restore FILE",
		Short: "Make a data folder from a backup",
		Long: `Make a data folder from a backup; "-" is stdin. The folder must be empty, or not
exist. A backup that is cut short or damaged is refused, and leaves nothing.

The restored peer has the old one's identity, so do not run both.`,
		Example:           "  peer restore monday.backup --data restored\n  gunzip < monday.backup.gz | peer restore -",
		Args:              arguments(1, 1),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
		RunE: func(cmd *cobra.Command, args []string) error {
			err := c.restoreFrom(cmd.Context(), args[0])
			if errors.Is(err, storage.ErrBadBackup) {
				return usage(fmt.Errorf("%s: %w; nothing was restored", args[0], err))
			} else if err != nil {
				return err
			}
			id, err := c.ownID()
			if err != nil {
				return err
			}
			return show(c, map[string]peer.ID{"id": id}, func(w io.Writer) {
				fmt.Fprintf(w, "restored peer %s; run it with its old flags and --data %s\n", id, quoteForShell(c.dir))
			})
		},
	}
}

func (c *cli) restoreFrom(ctx context.Context, file string) error {
	source := c.in
	if file != "-" {
		opened, err := os.Open(file)
		if err != nil {
			return usage(err)
		}
		defer opened.Close()
		source = opened
	}
	return node.Restore(ctx, c.dir, source)
}
