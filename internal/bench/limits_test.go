package bench

import (
	"testing"
	"time"
)

func TestRunsAtAndPastTheLimits(t *testing.T) {
	for name, config := range map[string]func(over int) Config{
		"count":       func(over int) Config { return Config{100_000 + over, 1, 0, 1} },
		"concurrency": func(over int) Config { return Config{1, 256 + over, 0, 1} },
		"size":        func(over int) Config { return Config{1, 1, 64<<10 + over, 1} },
		"time":        func(over int) Config { return Config{1, 1, 0, 10*time.Minute + time.Duration(over)} },
		"bytes":       func(over int) Config { return Config{4096 + over, 1, 64 << 10, 1} },
	} {
		if at, past := config(0).Check(), config(1).Check(); at != nil || past == nil {
			t.Errorf("%s: %v at the limit, %v past it", name, at, past)
		}
	}
}
