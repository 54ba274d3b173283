package doctor

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

func surveyKernel() Machine {
	m := Machine{UDPBuffer: min(networkLimit("rmem_max"), networkLimit("wmem_max"))}
	// This is the bound by which timedatectl says that a clock is synchronized.
	const maxErrorMicroseconds = 16_000_000
	var clock unix.Timex // with no modes set, the call only reads
	if _, err := unix.Adjtimex(&clock); err == nil {
		m.ClockSynced = new(clock.Maxerror < maxErrorMicroseconds)
	}
	return m
}

// networkLimit returns zero in a container that hides it.
func networkLimit(name string) int64 {
	text, _ := os.ReadFile("/proc/sys/net/core/" + name)
	limit, _ := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	return limit
}
