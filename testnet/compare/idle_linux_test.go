//go:build speed

package compare

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/ringkad/ringkad/testnet"
)

// procNumber returns the number behind a pattern in a file of /proc.
func procNumber(t *testing.T, file, pattern string) float64 {
	t.Helper()
	text, err := os.ReadFile(file)
	must(t, err)
	n, err := strconv.ParseFloat(string(regexp.MustCompile(pattern + `\s*(\d+)`).FindSubmatch(text)[1]), 64)
	must(t, err)
	return n
}

func cpuTime(t *testing.T, pid int) (total time.Duration) {
	t.Helper()
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	for _, file := range threads {
		total += time.Duration(procNumber(t, file, "^"))
	}
	return total
}

func processes(t *testing.T, peers int) testnet.Processes {
	t.Helper()
	net := testnet.Processes{Dir: t.TempDir(), Binary: buildPeer(t)}
	t.Cleanup(func() { must(t, net.Down(context.Background())) })
	start := time.Now()
	must(t, net.Up(t.Context(), peers))
	took := time.Since(start)
	if fmt.Printf("%d processes were ready in %.1f s\n", peers, took.Seconds()); took > 15*time.Second {
		t.Fail()
	}
	return net
}

// TestIdle measures what each of 48 real processes costs while nothing happens.
func TestIdle(t *testing.T) {
	const settle, window = 15 * time.Second, time.Minute
	peers := processes(t, 48).Status(t.Context())
	time.Sleep(settle)
	var cpu, resident, private []float64
	for _, p := range peers {
		cpu = append(cpu, -float64(cpuTime(t, p.PID)))
	}
	time.Sleep(window)
	for i, p := range peers {
		status := fmt.Sprintf("/proc/%d/status", p.PID)
		cpu[i] = 100 * (cpu[i] + float64(cpuTime(t, p.PID))) / float64(window)
		resident = append(resident, procNumber(t, status, "VmRSS:")*1024/1e6)
		private = append(private, procNumber(t, status, "RssAnon:")*1024/1e6)
	}
	for _, figure := range []struct {
		name   string
		values []float64
		goal   float64
	}{{"MB resident", resident, 40}, {"MB of that not shared", private, 40}, {"% of a core", cpu, 0.5}} {
		slices.Sort(figure.values)
		if fmt.Printf("median %.2f, worst %.2f %s\n", figure.values[len(peers)/2], slices.Max(figure.values), figure.name); slices.Max(figure.values) >= figure.goal {
			t.Fail()
		}
	}
}
