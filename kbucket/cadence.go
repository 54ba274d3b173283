package kbucket

import "time"

// How a table's driver paces its upkeep.
const (
	// ProbeEvery is how often to ask DueForProbe.
	ProbeEvery   = 30 * time.Second
	ProbesAtOnce = 8
	// RefreshesAtOnce keeps a join's handshakes within a default host's limit
	// on connections that are still being set up.
	RefreshesAtOnce = 3
)

// RefreshPause returns the time between two refreshes, for a draw from 0 to 1. The
// jitter keeps peers that started together from refreshing together.
func RefreshPause(draw float64) time.Duration {
	return RefreshInterval + time.Duration(draw*float64(RefreshInterval/10))
}
