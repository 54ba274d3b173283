package main

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

func (c *cli) version() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print this program's version", Example: "  peer version", Args: arguments(0, 0),
		RunE: func(*cobra.Command, []string) error {
			build, ok := debug.ReadBuildInfo()
			if !ok {
				return errors.New("this program was built without its version")
			}
			v := struct {
				Version  string `json:"version"`
				Go       string `json:"go"`
				Platform string `json:"platform"`
			}{build.Main.Version, build.GoVersion, runtime.GOOS + "/" + runtime.GOARCH}
			return show(c, v, func(w io.Writer) { fmt.Fprintln(w, "ringkad", v.Version, v.Go, v.Platform) })
		},
	}
}
