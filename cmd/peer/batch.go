package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ringkad/ringkad/internal/api"
	"github.com/ringkad/ringkad/node"
)

func (c *cli) batch() *cobra.Command {
	var p api.Params
	cmd := &cobra.Command{
		Use:   "batch [FILE]",
		Short: "Run many operations at once",
		Long: `Run the operations in FILE, or on stdin, and print a line of JSON for each, in
their order. The results are those of running them one by one. Each line is an object:

  {"op": "put", "key": "greeting", "value": "hello", "ttl": "1h"}
  {"op": "put", "key": "logo", "subkey": "small", "value_base64": "iVBORw=="}
  {"op": "get", "key": "greeting"}
  {"op": "add", "key": "hits", "n": -7}
  {"op": "del", "key": "greeting"}
  {"op": "provide", "key": "` + exampleCID + `"}

A line that is wrong or fails gets an "error", and the rest still run. The exit
code is then 2 if a line was wrong, else 1 if one failed, else 4 or 3 as for "get".`,
		Example:           "  peer batch ops.jsonl\n  peer batch --index users < users.jsonl",
		Args:              arguments(0, 1),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 || args[0] == "-" {
				c.prompt("Type an operation on each line, and end with Ctrl-D.")
				return c.runBatch(cmd.Context(), p, c.in)
			}
			file, err := os.Open(args[0])
			if err != nil {
				return usage(err)
			}
			defer file.Close()
			if info, err := file.Stat(); err == nil && info.IsDir() {
				return usage(fmt.Errorf("%s is a folder, not a file of JSON Lines", args[0]))
			}
			return c.runBatch(cmd.Context(), p, file)
		},
	}
	indexFlag(cmd, &p)
	byFlag(cmd, &p)
	keyFlag(cmd, &p.Signer)
	return cmd
}

func (c *cli) runBatch(ctx context.Context, p api.Params, script io.Reader) error {
	var worst api.Verdict // the first of its rank
	failures, last := 0, 0
	c.json = true
	count, err := showLines(c, c.client().Batch(ctx, p, script), 0, func(v api.Verdict) (string, bool) {
		if last = v.Line; v.Error != "" {
			if failures++; severity(v.Status) > severity(worst.Status) {
				worst = v
			}
		}
		return "", true
	})
	if err != nil && !errors.Is(err, api.ErrNoPeer) && !errors.Is(err, node.ErrInvalid) {
		return describedError{err, fmt.Sprintf("%s; the output ends at line %d, and later lines may or may not have been applied", describe(err), last)}
	} else if err != nil || failures == 0 {
		return err
	}
	place := fmt.Sprintf("line %d: ", worst.Line)
	return &api.Error{Status: worst.Status, Message: fmt.Sprintf("%d of %s failed, and %d succeeded; %s%s",
		failures, plural(count, "operation", "operations"), count-failures, place, strings.TrimPrefix(worst.Error, place))}
}

// severity ranks statuses, from none through those of a get to wrong input.
func severity(status int) int {
	return slices.Index([]int{0, http.StatusNotFound, http.StatusConflict, http.StatusServiceUnavailable, http.StatusBadRequest}, status)
}
