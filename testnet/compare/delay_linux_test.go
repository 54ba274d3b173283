//go:build speed

package compare

import (
	"os"
	"os/exec"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// insideVariable tells a test that it has a network namespace to itself.
const insideVariable = "RINGKAD_BENCHMARK_NAMESPACE"

// delayUDP runs the test again in a network namespace, where it returns true, and
// every UDP packet on loopback takes the given time. It needs root and iproute2.
func delayUDP(t *testing.T, oneWay time.Duration) (inside bool) {
	if os.Getenv(insideVariable) == "" {
		if os.Geteuid() != 0 {
			t.Skip("a network namespace needs root")
		}
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.timeout=1h", "-test.run=^"+t.Name()+"$")
		cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), insideVariable+"=1"), os.Stdout, os.Stderr
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
		must(t, cmd.Run())
		return false
	}
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	must(t, err)
	device, _ := unix.NewIfreq("delay") // fails only for a long name
	device.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	must(t, unix.IoctlIfreq(fd, unix.TUNSETIFF, device))
	// UDP leaves through the device, and comes back in through it.
	if out, err := exec.CommandContext(t.Context(), "sh", "-ec", `
		ip link set lo up; ip link set delay up txqueuelen 50000
		for option in accept_local route_localnet; do echo 1 >/proc/sys/net/ipv4/conf/delay/$option; done
		ip address add 127.0.0.1/8 dev delay noprefixroute; ip route add 127.0.0.0/8 dev delay src 127.0.0.1 table 100
		ip rule add priority 10 iif lo ipproto udp lookup 100
		ip rule add priority 20 lookup local; ip rule del priority 0`).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	type packet struct {
		bytes []byte
		due   time.Time
	}
	tun, queue := os.NewFile(uintptr(fd), "tun"), make(chan packet, 50_000)
	var running sync.WaitGroup
	running.Go(func() {
		defer close(queue)
		for buffer := make([]byte, 1<<16); ; {
			n, err := tun.Read(buffer)
			if err != nil {
				return
			}
			queue <- packet{append([]byte(nil), buffer[:n]...), time.Now().Add(oneWay)}
		}
	})
	running.Go(func() {
		for p := range queue {
			time.Sleep(time.Until(p.due))
			_, _ = tun.Write(p.bytes) // as a network would lose it
		}
	})
	t.Cleanup(func() {
		_ = tun.Close()
		running.Wait()
	})
	return true
}
