//go:build speed

package compare

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ringkad/ringkad/testnet"
)

// peerRun runs the command on one of a testnet's peers.
func peerRun(t *testing.T, net testnet.Processes, i int, args ...string) string {
	t.Helper()
	var log strings.Builder
	cmd := exec.CommandContext(t.Context(), net.Binary, append(args, "--data", net.DataDir(i))...)
	cmd.Stderr = &log
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("peer %v: %v: %s", args, err, &log)
	}
	return strings.TrimSpace(string(out))
}

// seconds starts from a clean disk, so that nobody pays for what was written before.
func seconds(f func()) float64 {
	syscall.Sync()
	start := time.Now()
	f()
	return time.Since(start).Seconds()
}

func writeFolder(t *testing.T, dir string, files int) {
	for i := range files {
		writeNoise(t, filepath.Join(dir, fmt.Sprint("file ", i)), 1024)
	}
}

// TestTransfer times the commands of two ringkad peers and two Kubo daemons, with
// fresh content for every run. Kubo gets the better of its two ways for each job.
func TestTransfer(t *testing.T) {
	t.Run("loopback", func(t *testing.T) { transfer(t, 3, true) })
	t.Run("far", func(t *testing.T) {
		if delayUDP(t, 50*time.Millisecond) {
			transfer(t, 1, false)
		}
	})
}

func transfer(t *testing.T, runs int, goals bool) {
	dir, net := t.TempDir(), processes(t, 2)
	giver, taker := startKubo(t, filepath.Join(dir, "giver")), startKubo(t, filepath.Join(dir, "taker"))
	taker.run("", "swarm", "connect", giver.run("", "id", "-f", "<addrs>"))
	fmt.Printf("%-22s %10s %10s %10s\n", "median seconds", "Kubo", "or", "ringkad")
	for _, job := range []struct {
		name  string
		write func(string)
		goal  float64
	}{
		{"256 MiB", func(name string) { writeNoise(t, name, 256*mib) }, 2},
		{"2,000 x 1 KiB", func(name string) { writeFolder(t, name, 2000) }, 3},
	} {
		var shares, fetches [3][]float64
		for run := range runs {
			for way := range 3 {
				in, root := filepath.Join(dir, fmt.Sprint(job.name, run, way)), ""
				job.write(in)
				shares[way] = append(shares[way], seconds([]func(){
					func() { root = giver.run("", "add", "-Q", "-r", in) },
					func() { root = giver.run("", "add", "-Q", "-r", "--nocopy", in) },
					func() { root = peerRun(t, net, 0, "share", in) },
				}[way]))
				if way == 1 { // so that it serves from its own store, which is quicker
					giver.run("", "pin", "rm", root)
					job.write(in)
					root = giver.run("", "add", "-Q", "-r", in)
				}
				fetches[way] = append(fetches[way], seconds(func() {
					if way == 2 {
						peerRun(t, net, 1, "fetch", root, "-o", in+" copy")
						return
					}
					// By itself, get takes a folder's files one by one, ten times slower.
					if way == 1 || job.goal == 3 {
						taker.run("", "pin", "add", root)
					}
					taker.run("", "get", root, "-o", in+" copy")
				}))
				sameFiles(t, in, in+" copy")
				must(t, os.RemoveAll(in+" copy"))
			}
		}
		for i, times := range [][3][]float64{shares, fetches} {
			gain := min(median(times[0]), median(times[1])) / median(times[2])
			fmt.Printf("%-6s %-15s %10.2f %10.2f %10.2f %5.1fx\n", []string{"share", "fetch"}[i], job.name, median(times[0]), median(times[1]), median(times[2]), gain)
			if goals && gain < []float64{2, job.goal}[i] {
				t.Fail()
			}
		}
	}
}

// TestTransferGrowth measures time and peak memory as content grows, on fresh peers each time.
func TestTransferGrowth(t *testing.T) {
	for _, job := range []struct {
		bytes int64
		files int
	}{{256 * mib, 0}, {4096 * mib, 0}, {0, 2000}, {0, 20_000}, {0, 100_000}} {
		t.Run(fmt.Sprint(job.bytes/mib, "MiB", job.files), func(t *testing.T) {
			in, net, root := filepath.Join(t.TempDir(), "in"), processes(t, 2), ""
			if writeFolder(t, in, job.files); job.files == 0 {
				writeNoise(t, in, job.bytes)
			}
			shared := seconds(func() { root = peerRun(t, net, 0, "share", in) })
			fetched := seconds(func() { peerRun(t, net, 1, "fetch", root, "-o", in+" copy") })
			sameFiles(t, in, in+" copy")
			fmt.Printf("%d MiB, %d files: shared in %.2f s, fetched in %.2f s;", job.bytes/mib, job.files, shared, fetched)
			for i, p := range net.Status(t.Context()) {
				peak := procNumber(t, fmt.Sprintf("/proc/%d/status", p.PID), "VmHWM:") * 1024 / 1e6
				if fmt.Printf(" %s %.0f MB, %.1f CPU-s;", []string{"giver", "taker"}[i], peak, cpuTime(t, p.PID).Seconds()); peak >= 150 && job.files == 0 {
					t.Fail()
				}
			}
			fmt.Println()
		})
	}
}
