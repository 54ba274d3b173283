package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/ringkad/ringkad/internal/settings"
)

// configure fills in the flags that were not given, from the environment and then
// from the file that they name. It returns the variables that it does not know: a
// container's platform may set such, so they are no error.
func (f *runFlags) configure(cmd *cobra.Command) (unknown []string, err error) {
	flags := settings.Over(cmd.Flags(), func() error {
		_, err := f.config()
		return err
	})
	layer, unknown := flags.Environment(os.Environ())
	if err = flags.Apply(layer); err == nil && f.file != "" {
		if layer, err = settings.ReadFile(f.file); err == nil {
			err = flags.Apply(layer)
		}
	}
	if err != nil {
		return nil, err
	}
	return unknown, flags.Check()
}
