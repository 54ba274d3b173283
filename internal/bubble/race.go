//go:build race

package bubble

import "runtime"

// Go 1.26 runs all timers of a bubble on one context of the race detector, which
// crashes when two threads fire one at once (https://go.dev/issue/78156). Races are
// found from the order of events, so one thread finds them too.
func init() { runtime.GOMAXPROCS(1) } //nolint:gochecknoinits // it must precede every test of the process
