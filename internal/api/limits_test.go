package api

import (
	"slices"
	"strings"
	"testing"
)

func TestALineHasUpTo512KiB(t *testing.T) {
	const op = `{"op": "get", "key": "k"}`
	for over := range 2 {
		lines := slices.Collect(readScript(strings.NewReader(op + strings.Repeat(" ", 512<<10+over-len(op)) + "\n")))
		if len(lines) != 1 || (lines[0].err != nil) != (over == 1) {
			t.Errorf("%d over the limit: %+v", over, lines)
		}
	}
}
