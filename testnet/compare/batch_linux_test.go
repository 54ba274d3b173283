//go:build speed

package compare

import (
	"bufio"
	"fmt"
	"io"
	"os/exec"
	"testing"
	"time"

	"github.com/ringkad/ringkad/internal/api"
)

// TestBatchMemory pipes puts and then gets through the command, on two fresh peers for
// each size. The client's puts have a ttl, so it stores nothing. The server holds every
// entry, and a note to renew it.
func TestBatchMemory(t *testing.T) {
	for role, ttl := range map[string]string{"client": `, "ttl": "1h"`, "server": ""} {
		t.Run(role, func(t *testing.T) {
			var peaks []float64
			for _, n := range []int{100_000, 1_000_000} {
				t.Run(fmt.Sprint(n), func(t *testing.T) {
					net, dir := processes(t, 1), t.TempDir()
					other, err := api.Client{Dir: net.DataDir(0)}.Status(t.Context())
					must(t, err)
					peer := exec.CommandContext(t.Context(), net.Binary, "run", "--data", dir, "--mode", role, "--listen", loopback()[0].String(), "--bootstrap", other.Addrs[0])
					must(t, peer.Start())
					t.Cleanup(func() { _ = peer.Wait() }) // the context kills it
					_, err = api.Client{Dir: dir, Grace: time.Minute}.Ready(t.Context())
					must(t, err)
					run := func(line string) float64 {
						return pipeBatch(t, exec.CommandContext(t.Context(), net.Binary, "batch", "--data", dir), peer.Process.Pid, line, n)
					}
					peaks = append(peaks, max(run(`{"op": "put", "key": "%d", "value": "%0100[1]d"`+ttl+`}`), run(`{"op": "get", "key": "%d"}`)))
				})
			}
			if len(peaks) == 2 && peaks[1] > 1.5*peaks[0] {
				t.Fail()
			}
		})
	}
}

// pipeBatch returns the peak, in MB, of the memory that the peer and the command have
// not mapped from files.
func pipeBatch(t *testing.T, cmd *exec.Cmd, peer int, line string, n int) float64 {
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
	var most [2]float64
	done := 0
	for lines := bufio.NewScanner(output); lines.Scan(); done++ {
		if done%1000 == 0 {
			for i, pid := range []int{peer, cmd.Process.Pid} {
				most[i] = max(most[i], procNumber(t, fmt.Sprintf("/proc/%d/status", pid), "RssAnon:")*1024/1e6)
			}
		}
	}
	must(t, expect(done, n, cmd.Wait()))
	fmt.Printf("%d x %s: peer %.0f MB, command %.0f MB\n", n, line[8:11], most[0], most[1])
	return most[0] + most[1]
}
