//go:build speed && unix

package compare

import (
	"os"
	"path/filepath"
	"runtime/pprof"
	"syscall"
	"testing"
	"time"
)

// processCPU is the one clock that a synctest bubble does not simulate.
func processCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only for a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// profile writes a CPU profile of one part of a benchmark to the folder in
// RINGKAD_PROFILES, if that is set.
func profile(t *testing.T, name string) (stop func()) {
	dir := os.Getenv("RINGKAD_PROFILES")
	if dir == "" {
		return func() {}
	}
	file, err := os.Create(filepath.Join(dir, name+".pprof"))
	must(t, err)
	must(t, pprof.StartCPUProfile(file))
	return func() {
		pprof.StopCPUProfile()
		must(t, file.Close())
	}
}
