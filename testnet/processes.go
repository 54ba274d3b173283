package testnet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/api"
	"github.com/ringkad/ringkad/internal/placement"
	"github.com/ringkad/ringkad/internal/settings"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/storage"
)

const (
	// MaxProcesses is where a typing slip stops being a test.
	MaxProcesses = 1000

	logFile = "peer.log"
	// stopWait is how long a peer gets to stop by itself before it is killed.
	stopWait = 15 * time.Second
	dumpWait = 2 * time.Second
	// reapWait is how long to wait for the system to forget a dead process.
	reapWait    = time.Second
	processPoll = 5 * time.Millisecond
)

// ErrNoSuchPeer means that a testnet has no peer of some number.
var ErrNoSuchPeer = errors.New("no such peer")

// Processes is a swarm of real peers on loopback, which outlive the program
// that started them. Peer i has the data folder Dir/i, and its log is in there.
// All its state is in those folders.
type Processes struct {
	Dir string
	// Binary is the path of the peer command.
	Binary string
	// Faulty starts peers whose sockets obey SetFaults. Like every node with a
	// ListenUDP, they use no relays and do not notice that the machine has slept.
	Faulty bool
}

// Process is the state of one peer.
type Process struct {
	Number  int    `json:"number"`
	Dir     string `json:"dir"`
	Running bool   `json:"running"`
	// The rest is set only while it runs.
	ID    peer.ID  `json:"id,omitempty"`
	PID   int      `json:"pid,omitempty"`
	Addrs []string `json:"addrs,omitempty"`
	State string   `json:"state,omitempty"`
	Peers int      `json:"peers"`
}

// DataDir returns the data folder of peer i.
func (p Processes) DataDir(i int) string { return filepath.Join(p.Dir, strconv.Itoa(i)) }

// Numbers returns every peer that the testnet has ever started.
func (p Processes) Numbers() []int {
	files, _ := os.ReadDir(p.Dir) // a folder that is not there has no peers
	var numbers []int
	for _, file := range files {
		i, err := strconv.Atoi(file.Name())
		if _, logErr := os.Stat(filepath.Join(p.DataDir(i), logFile)); err == nil && logErr == nil && file.Name() == strconv.Itoa(i) {
			numbers = append(numbers, i)
		}
	}
	slices.Sort(numbers)
	return numbers
}

func (p Processes) running(i int) bool {
	_, locked := storage.Owner(p.DataDir(i))
	return locked
}

func (p Processes) stopped(i int) bool { return !p.running(i) }

// Live returns the numbers of the running peers.
func (p Processes) Live() []int { return slices.DeleteFunc(p.Numbers(), p.stopped) }

// Status returns the state of every peer.
func (p Processes) Status(ctx context.Context) []Process {
	numbers := p.Numbers()
	all := make([]Process, len(numbers))
	task.Each(numbers, joinsAtOnce, func(i int) {
		process := Process{Number: i, Dir: p.DataDir(i)}
		process.PID, process.Running = storage.Owner(process.Dir)
		if s, err := (api.Client{Dir: process.Dir}).Status(ctx); err == nil {
			process.ID, process.Addrs, process.State, process.Peers = s.ID, s.Addrs, string(s.State), s.Peers
		} else if process.Running {
			process.State = "not answering"
		}
		all[slices.Index(numbers, i)] = process
	})
	return all
}

// Up starts peers 0 to n-1, with their data if they have some, and returns once
// they are ready. If it fails, it leaves none of them running.
func (p Processes) Up(ctx context.Context, n int) error {
	known := p.Numbers()
	if i := slices.IndexFunc(known, p.running); i >= 0 {
		return fmt.Errorf("a testnet is already running in %s; add to it, or take it down first", p.Dir)
	}
	if 2*n < min(len(known), placement.R) {
		return fmt.Errorf("the testnet in %s has %d peers, and %d of them alone would be cut off; start more, or use another folder", p.Dir, len(known), n)
	}
	if err := p.writeFaults(Faults{}); err != nil { // those of a testnet that was killed
		return err
	}
	old := slices.DeleteFunc(known, func(i int) bool { return i >= n })
	err := p.Start(ctx, old...)
	if err == nil {
		err = p.launch(ctx, slices.DeleteFunc(count(0, n), func(i int) bool { return slices.Contains(old, i) }), joinsAtOnce)
	}
	if err != nil {
		return errors.Join(err, p.Down(context.WithoutCancel(ctx)))
	}
	return nil
}

// Add starts n new peers, which join through a live one, and returns their
// numbers once they are ready.
func (p Processes) Add(ctx context.Context, n int) ([]int, error) {
	known := p.Numbers()
	if !slices.ContainsFunc(known, p.running) {
		return nil, fmt.Errorf("no peer is running in %s for new ones to join", p.Dir)
	}
	added := count(known[len(known)-1]+1, n)
	return added, p.launch(ctx, added, joinsAtOnce)
}

// Start runs stopped peers again, with their identity and port, and returns
// once they are ready. Those that are running stay as they are.
func (p Processes) Start(ctx context.Context, peers ...int) error {
	peers, err := p.check(peers)
	if err != nil {
		return err
	}
	// All at once: each may need the others, to see that it is not cut off.
	return p.launch(ctx, slices.DeleteFunc(peers, p.running), len(peers))
}

// Kill ends peers with SIGKILL, and returns once they are gone.
func (p Processes) Kill(ctx context.Context, peers ...int) error {
	peers, err := p.check(peers)
	if err != nil {
		return err
	}
	return each(peers, len(peers), func(i int) error { return p.end(ctx, i, os.Kill) })
}

// Stop ends peers in good order, and returns those that had to be forced. The log
// of such a peer ends with its goroutines, where the system allows.
func (p Processes) Stop(ctx context.Context, peers ...int) (hung Peers, err error) {
	if peers, err = p.check(peers); err != nil {
		return nil, err
	}
	ends := func(ctx context.Context, i int, signal os.Signal, wait time.Duration) bool {
		patient, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		return p.end(patient, i, signal) == nil
	}
	forced := make([]bool, len(peers))
	err = each(peers, len(peers), func(i int) error {
		if ends(ctx, i, stopSignal, stopWait) {
			return nil
		}
		if forced[slices.Index(peers, i)] = true; ends(ctx, i, dumpSignal, dumpWait) {
			return nil
		}
		return p.end(context.WithoutCancel(ctx), i, os.Kill)
	})
	for at, i := range peers {
		if forced[at] {
			hung = append(hung, i)
		}
	}
	return hung, err
}

// Down stops every peer and ends the faults. It keeps their data.
func (p Processes) Down(ctx context.Context) error {
	healed := p.writeFaults(Faults{}) // first, so that farewells arrive
	_, err := p.Stop(ctx, p.Numbers()...)
	return errors.Join(healed, err)
}

// DiskUse returns the bytes that peer i's folder takes on its disk.
func (p Processes) DiskUse(i int) (bytes int64) {
	// Files come and go under a running peer, and one that has gone takes nothing.
	_ = filepath.WalkDir(p.DataDir(i), func(_ string, file fs.DirEntry, err error) error {
		if err == nil {
			if info, err := file.Info(); err == nil {
				bytes += allocated(info)
			}
		}
		return nil
	})
	return bytes
}

func (p Processes) check(peers []int) ([]int, error) {
	known := p.Numbers()
	for _, i := range peers {
		if !slices.Contains(known, i) {
			return nil, fmt.Errorf("%w: the testnet in %s has no peer %d", ErrNoSuchPeer, p.Dir, i)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(peers))), nil
}

// launch starts peers through live ones, or else through the first of them. That
// one may need the others to become ready, so they wait only for its address.
func (p Processes) launch(ctx context.Context, peers []int, atOnce int) error {
	through := p.bootstrap(ctx)
	if len(peers) == 0 || len(through) > 0 {
		return each(peers, atOnce, func(i int) error { return p.spawn(ctx, i, through) })
	}
	starting, failed := context.WithCancel(ctx)
	defer failed()
	first := make(chan error, 1)
	go func() {
		err := each(peers[:1], 1, func(i int) error { return p.spawn(ctx, i, nil) })
		if first <- err; err != nil {
			failed()
		}
	}()
	status, err := api.Client{Dir: p.DataDir(peers[0]), Grace: time.Minute}.Status(starting)
	if err != nil {
		return cmp.Or(<-first, err)
	}
	through = []string{"--bootstrap=" + status.Addrs[0]}
	return errors.Join(each(peers[1:], atOnce, func(i int) error { return p.spawn(ctx, i, through) }), <-first)
}

func (p Processes) bootstrap(ctx context.Context) (flags []string) {
	faults, _ := p.Faults() // peers obey none that cannot be read
	for _, i := range faults.unlistedFirst(p.Live()) {
		if status, err := (api.Client{Dir: p.DataDir(i)}).Status(ctx); err == nil && len(status.Addrs) > 0 {
			if flags = append(flags, "--bootstrap="+status.Addrs[0]); len(flags) == bootstrapPeers {
				break
			}
		}
	}
	return flags
}

// spawn starts peer i and waits until it is ready. If the wait is cut short,
// the peer is killed: it may not hold its folder's lock yet, so nothing else
// could find it.
func (p Processes) spawn(ctx context.Context, i int, flags []string) error {
	dir, err := filepath.Abs(p.DataDir(i))
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	log, err := os.OpenFile(filepath.Join(dir, logFile), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	faulty, err := p.prepareFaults(i)
	if err != nil {
		return err
	}
	args := slices.Concat([]string{"run", "--data", dir, "--mode", "server", "--listen", "/ip4/127.0.0.1/udp/0/quic-v1"}, flags, faulty)
	cmd := exec.Command(p.Binary, args...) //nolint:noctx // the peer outlives ctx
	// The user's own settings would send the peer to another swarm.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, settings.Prefix) })
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, detached()
	if err := cmd.Start(); err != nil {
		return err
	}
	alive, exited := context.WithCancel(ctx)
	go func() { // reaps the peer, and ends with it
		_ = cmd.Wait()
		exited()
	}()
	_, err = api.Client{Dir: dir, Grace: time.Minute}.Ready(alive)
	if ctx.Err() != nil {
		_ = cmd.Process.Kill()
		return ctx.Err()
	} else if err != nil && alive.Err() != nil {
		return fmt.Errorf("it exited: %s", lastLine(log.Name()))
	}
	return err
}

func lastLine(file string) string {
	text, _ := os.ReadFile(file)
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	return lines[len(lines)-1]
}

// end signals the process that holds peer i's folder, and no other: a saved
// process id could since have gone to a stranger.
func (p Processes) end(ctx context.Context, i int, signal os.Signal) error {
	var process *os.Process
	for {
		pid, locked := storage.Owner(p.DataDir(i))
		if !locked {
			break
		}
		if pid > 0 && (process == nil || process.Pid != pid) {
			var err error
			if process, err = os.FindProcess(pid); err == nil {
				err = process.Signal(signal)
			}
			if err != nil && !errors.Is(err, os.ErrProcessDone) {
				return err
			}
		}
		if !task.Sleep(ctx, processPoll) {
			return ctx.Err()
		}
	}
	for deadline := time.Now().Add(reapWait); process != nil && exists(process) && time.Now().Before(deadline); {
		time.Sleep(processPoll)
	}
	return nil
}
