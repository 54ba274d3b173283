package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/ringkad/ringkad/internal/api"
)

// parsed is a flag whose text is checked and converted as it is given.
type parsed[T any] struct {
	value *T
	parse func(string) (T, error)
}

func (parsed[T]) String() string { return "" }
func (parsed[T]) Type() string   { return "string" }

func (f parsed[T]) Set(text string) (err error) {
	*f.value, err = f.parse(text)
	return err
}

// notEmpty keeps an unset shell variable from passing for a flag that was left out.
func notEmpty(text string) (string, error) {
	if text == "" {
		return "", errors.New("it is empty")
	}
	return text, nil
}

func indexFlag(cmd *cobra.Command, p *api.Params) {
	cmd.Flags().Var(parsed[string]{&p.Index, notEmpty}, "index", "work on the items of the ordered index with this `name`")
}

func ttlFlag(cmd *cobra.Command, p *api.Params, what string) {
	cmd.Flags().Var(parsed[time.Duration]{&p.TTL, api.ParseTTL}, "ttl", "have "+what+" expire after this `time`, such as 90s or 7d")
}

func limitFlag(cmd *cobra.Command, limit *int, of string) {
	cmd.Flags().Var(parsed[int]{limit, api.ParseLimit}, "limit", "stop at this `number` of "+of)
}
