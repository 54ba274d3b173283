package protocol

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/ringkad/ringkad/kbucket"
)

func TestRequestsAtAndPastTheirLimits(t *testing.T) {
	ring := func(call Call) error {
		_, err := DecodeRequest(body(t, Request{Call: call}.Frame(Public)), "", Public)
		return err
	}
	for name, decode := range map[string]func(over int) error{
		"bundle": func(over int) error { return ring(Bundle{slices.Repeat([]Call{Read{Key: "k"}}, 1024+over)}) },
		"poll":   func(over int) error { return ring(Poll{Keys: make([]KeyTag, 1024+over)}) },
		"ranges": func(over int) error { return ring(Compare{make([]kbucket.Prefix, MaxRanges+over)}) },
		"key":    func(over int) error { return ring(Read{Key: strings.Repeat("k", 1024+over)}) },
		"subkey": func(over int) error { return ring(Read{Key: "k", Subkey: strings.Repeat("k", 1024+over)}) },
		"provider key": func(over int) error {
			_, err := DecodeKadRequest(body(t, (&KadMessage{Type: GetProviders, Key: strings.Repeat("k", 80+over)}).Frame(Public)), Public)
			return err
		},
	} {
		if at, past := decode(0), decode(1); at != nil || !errors.Is(past, ErrMalformed) {
			t.Errorf("%s: %v at the limit, %v past it", name, at, past)
		}
	}
}
