//go:build speed && unix

package compare

import (
	"syscall"
	"time"
)

// processCPU is the one clock that a synctest bubble does not simulate.
func processCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only for a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
