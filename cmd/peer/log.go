package main

import (
	"errors"
	"io"
	"log/slog"
	"os"
	"strings"

	golog "github.com/ipfs/go-log/v2"
	"github.com/libp2p/go-libp2p/gologshim"
	"github.com/spf13/cobra"
)

// logFlags are those of "peer run" that say what to log, and how.
type logFlags struct {
	level slog.Level
	json  bool
}

func (f *logFlags) register(cmd *cobra.Command) {
	cmd.Flags().Var(parsed[slog.Level]{&f.level, func(text string) (level slog.Level, err error) {
		if level.UnmarshalText([]byte(strings.Replace(strings.ToLower(text), "warning", "warn", 1))) != nil {
			err = errors.New("it is not debug, info, warn or error")
		}
		return level, err
	}}, "log-level", "the least `level` to log: debug, info, warn or error (default: info)")
	cmd.Flags().Var(parsed[bool]{&f.json, func(text string) (json bool, err error) {
		if json = strings.EqualFold(text, "json"); !json && !strings.EqualFold(text, "text") {
			err = errors.New("it is not text or json")
		}
		return json, err
	}}, "log-format", "the log's `format`: text or json (default: text)")
	// These fail only for an unknown flag.
	_ = cmd.RegisterFlagCompletionFunc("log-level", cobra.FixedCompletions([]string{"debug", "info", "warn", "error"}, cobra.ShellCompDirectiveNoFileComp))
	_ = cmd.RegisterFlagCompletionFunc("log-format", cobra.FixedCompletions([]string{"text", "json"}, cobra.ShellCompDirectiveNoFileComp))
}

func (f *logFlags) handler(to io.Writer, level slog.Level) slog.Handler {
	if f.json {
		return slog.NewJSONHandler(to, &slog.HandlerOptions{Level: level})
	}
	return slog.NewTextHandler(to, &slog.HandlerOptions{Level: level})
}

// open returns the peer's log. Libraries know only the process's loggers, so it
// gives those the same format.
func (f *logFlags) open(to io.Writer) *slog.Logger {
	log := slog.New(f.handler(to, f.level))
	slog.SetDefault(log)
	slog.SetLogLoggerLevel(slog.LevelWarn)
	if os.Getenv("GOLOG_LOG_LEVEL") != "" {
		return log // whoever sets that is debugging libp2p, and wants its own log
	}
	gologshim.SetDefaultHandler(f.handler(to, slog.LevelError))
	if boxo := golog.GetConfig(); f.json {
		boxo.Format = golog.JSONOutput
		golog.SetupLogging(boxo)
	}
	return log
}
