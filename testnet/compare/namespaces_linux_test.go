//go:build speed

package compare

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// machine is a network namespace. It has no name, and lives only as long as the
// process that holds it, so nothing is left behind even if the test is killed.
type machine struct {
	t      *testing.T
	holder int
}

func newMachine(t *testing.T) machine {
	t.Helper()
	holder := exec.CommandContext(context.WithoutCancel(t.Context()), "cat")
	holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	stdin, err := holder.StdinPipe()
	must(t, err)
	must(t, holder.Start())
	t.Cleanup(func() {
		_ = stdin.Close()
		_ = holder.Wait()
	})
	m := machine{t, holder.Process.Pid}
	m.sh("ip link set lo up")
	return m
}

// command is killed when the test ends.
func (m machine) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(m.t.Context(), "nsenter", append([]string{"--net", "--target", strconv.Itoa(m.holder), "--"}, args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

func (m machine) sh(script string, args ...any) string {
	m.t.Helper()
	out, err := m.command("sh", "-ec", fmt.Sprintf(script, args...)).CombinedOutput()
	if err != nil {
		m.t.Fatalf("%s: %v: %s", script, err, out)
	}
	return string(out)
}

// background returns the command's process, and shows its output if the test fails.
func (m machine) background(args ...string) (_ *os.Process, log string) {
	m.t.Helper()
	out, err := os.Create(filepath.Join(m.t.TempDir(), "log"))
	must(m.t, err)
	defer out.Close()
	cmd := m.command(args...)
	cmd.Stdout, cmd.Stderr = out, out
	must(m.t, cmd.Start())
	m.t.Cleanup(func() {
		if _ = cmd.Wait(); m.t.Failed() {
			text, _ := os.ReadFile(out.Name())
			m.t.Logf("%v:\n%s", args[1:], text)
		}
	})
	return cmd.Process, out.Name()
}

// segment is a bridge, named lan, in a machine.
type segment struct{ machine }

func newSegment(m machine) segment {
	m.sh("ip link add lan type bridge mcast_snooping 0; ip link set lan up")
	return segment{m}
}

// plug returns a new machine, whose eth0 is on the segment.
func (s segment) plug(address string) machine {
	m := newMachine(s.t)
	s.sh("ip link add to%[1]d type veth peer name eth0 netns %[1]d; ip link set to%[1]d master lan up", m.holder)
	m.sh("ip address add %s dev eth0 nodad; ip link set eth0 up", address)
	return m
}

// internet is a segment with addresses that look public. No link leads out of it.
type internet struct {
	segment
	binary string
}

func (i internet) public(n int) machine { return i.plug(fmt.Sprintf("11.%d.0.1/8", n)) }

// The kinds of NAT. Holes can be punched only where a socket keeps its outside port.
const keepsPorts, randomPorts = "masquerade", "masquerade fully-random"

// home returns a machine behind a router of its own.
func (i internet) home(n int, nat string) (inside machine, router segment) {
	router = newSegment(i.public(n))
	router.sh(`ip address add 192.168.1.1/24 dev lan; echo 1 >/proc/sys/net/ipv4/ip_forward
		nft -f - <<-END
		table ip home {
			chain out { type nat hook postrouting priority srcnat; oifname eth0 %s; }
			chain in { type filter hook input priority filter; iifname eth0 drop; }
			chain through { type filter hook forward priority filter; iifname eth0 ct state new ct status ! dnat drop; }
		}
		END`, nat)
	inside = router.plug("192.168.1.2/24")
	inside.sh("ip route add default via 192.168.1.1")
	return inside, router
}

// daemon is "peer run" on a machine.
type daemon struct {
	machine
	binary, dir, log string
	process          *os.Process
}

func (i internet) run(m machine, flags ...string) daemon {
	d := daemon{machine: m, binary: i.binary, dir: m.t.TempDir()}
	d.process, d.log = m.background(append([]string{i.binary, "run", "--data", d.dir}, flags...)...)
	d.await("the peer is ready", func() bool { return d.logged("ready") })
	return d
}

func (d daemon) logged(words string) bool {
	text, err := os.ReadFile(d.log)
	must(d.t, err)
	return strings.Contains(string(text), words)
}

func (d daemon) try(args ...string) (string, error) {
	var complaint strings.Builder
	cmd := d.command(append([]string{d.binary, "--data", d.dir}, args...)...)
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("peer %v: %w: %s", args, err, complaint.String())
	}
	return strings.TrimSpace(string(out)), nil
}

func (d daemon) peer(args ...string) string {
	d.t.Helper()
	out, err := d.try(args...)
	must(d.t, err)
	return out
}

type daemonView struct {
	ID, State               string
	Addrs, Members, Holders []string
	Serving                 bool
}

// view returns the output of "status", "ring" or "trace".
func (d daemon) view(command ...string) (v daemonView) {
	d.t.Helper()
	must(d.t, json.Unmarshal([]byte(d.peer(append(command, "--json")...)), &v))
	return v
}

func (d daemon) address() string { return d.view("status").Addrs[0] }

func (d daemon) advertises(part string) bool {
	return slices.ContainsFunc(d.view("status").Addrs, func(addr string) bool { return strings.Contains(addr, part) })
}

func (m machine) await(what string, done func() bool) {
	m.t.Helper()
	start := time.Now()
	for !done() {
		if time.Sleep(200 * time.Millisecond); time.Since(start) > 3*time.Minute {
			m.t.Fatalf("still not so: %s", what)
		}
	}
	if took := time.Since(start); took > time.Second {
		m.t.Logf("%.0f s until %s", took.Seconds(), what)
	}
}
