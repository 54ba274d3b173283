//go:build speed

package compare

import (
	"bufio"
	"fmt"
	"io"
	"os/exec"
	"testing"
	"time"
)

// TestBatchMemory pipes operations through the command, on fresh peers for each size.
// It samples the memory that is not mapped from files, which the system cannot drop.
func TestBatchMemory(t *testing.T) {
	var peaks []float64
	for _, n := range []int{100_000, 1_000_000} {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			net := processes(t, 2)
			peak := 0.0
			for _, line := range []string{`{"op": "put", "key": "%d", "value": "%0100[1]d"}`, `{"op": "get", "key": "%d"}`} {
				cmd := exec.CommandContext(t.Context(), net.Binary, "batch", "--data", net.DataDir(0))
				input, feed := io.Pipe()
				cmd.Stdin = input
				go func() {
					buffered := bufio.NewWriter(feed)
					for i := range n {
						fmt.Fprintf(buffered, line+"\n", i)
					}
					feed.CloseWithError(buffered.Flush())
				}()
				output, err := cmd.StdoutPipe()
				must(t, err)
				must(t, cmd.Start())
				pids, start := []int{net.Status(t.Context())[0].PID, cmd.Process.Pid}, time.Now()
				var most [2]float64
				done := 0
				for lines := bufio.NewScanner(output); lines.Scan(); done++ {
					for i := 0; i < len(pids) && done%1000 == 0; i++ {
						most[i] = max(most[i], procNumber(t, fmt.Sprintf("/proc/%d/status", pids[i]), "RssAnon:")*1024/1e6)
					}
				}
				must(t, expect(done, n, cmd.Wait()))
				fmt.Printf("%d x %s: %.0f a second; peer %.0f MB, command %.0f MB\n", n, line[8:11], float64(n)/time.Since(start).Seconds(), most[0], most[1])
				peak = max(peak, most[0]+most[1])
			}
			peaks = append(peaks, peak)
		})
	}
	if len(peaks) == 2 && peaks[1] > 1.5*peaks[0] {
		t.Fail()
	}
}
