// Package bubble is how this module's tests enter simulated time.
package bubble

import (
	"testing"
	"testing/synctest"
)

// Test is synctest.Test, and safe under the race detector.
func Test(t *testing.T, f func(*testing.T)) {
	t.Helper()
	synctest.Test(t, f)
}
