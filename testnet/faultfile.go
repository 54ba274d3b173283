package testnet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/moby/sys/atomicwriter"

	"github.com/ringkad/ringkad/internal/task"
)

const (
	// FaultyFlag is the flag of "peer run" that has it use FaultySockets.
	FaultyFlag = "testnet-faults"

	// faultsFile lies beside the data folders, and only while there are faults.
	faultsFile = "faults.json"
	// socketFile, in a data folder, has the address of a peer that obeys faults.
	socketFile = "testnet-socket"
	// faultsAge is how old a peer's copy of the faults may be when it sends. It looks
	// only then, so an idle peer does no work for it.
	faultsAge = 100 * time.Millisecond
)

// FaultySockets returns the node.Config.ListenUDP of a peer that Processes has
// started on dataDir. Its sockets are on loopback, and obey Processes.SetFaults.
func FaultySockets(dataDir string) (func(string, *net.UDPAddr) (net.PacketConn, error), error) {
	p := Processes{Dir: filepath.Dir(dataDir)}
	i, err := strconv.Atoi(filepath.Base(dataDir))
	if err == nil {
		_, err = p.check([]int{i})
	}
	if err != nil {
		return nil, fmt.Errorf("faults are only for the peers of a testnet, and %s is not the folder of one", dataDir)
	}
	file := &faultsReader{from: p}
	return func(network string, addr *net.UDPAddr) (net.PacketConn, error) {
		if !addr.IP.IsLoopback() {
			return nil, fmt.Errorf("a testnet's peer stays on loopback, and %s is not", addr.IP)
		}
		conn, err := net.ListenUDP(network, addr)
		if err != nil {
			return nil, err
		}
		if err := atomicwriter.WriteFile(filepath.Join(dataDir, socketFile), []byte(conn.LocalAddr().String()), 0o600); err != nil {
			return nil, errors.Join(err, conn.Close())
		}
		return injectInto(conn, i, file.current), nil
	}, nil
}

// faultsReader is a peer's copy of the faults file. It is safe for concurrent use.
type faultsReader struct {
	from Processes

	mu    sync.Mutex
	read  time.Time
	rules *rules
}

func (r *faultsReader) current() *rules {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.read) >= faultsAge {
		r.read = time.Now()
		if fresh, err := r.from.rules(); err == nil {
			r.rules = fresh
		}
	}
	return r.rules
}

// rules returns nil if there are no faults.
func (p Processes) rules() (r *rules, err error) {
	path := filepath.Join(p.Dir, faultsFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err == nil {
		err = json.Unmarshal(text, &r)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %s, which healing the testnet removes: %w", path, err)
	}
	return r, nil
}

// Faults returns those that are in force.
func (p Processes) Faults() (Faults, error) {
	r, err := p.rules()
	if r == nil {
		return Faults{}, err
	}
	return r.Faults, nil
}

// SetFaults replaces the faults. Every packet that is sent after it returns obeys
// them, also from peers that start later. They last until Down.
func (p Processes) SetFaults(ctx context.Context, faults Faults) error {
	if err := p.writeFaults(faults); err != nil {
		return err
	}
	task.Sleep(ctx, faultsAge)
	return ctx.Err()
}

func (p Processes) writeFaults(faults Faults) error {
	path := filepath.Join(p.Dir, faultsFile)
	if faults.None() {
		return os.RemoveAll(path)
	}
	if _, err := p.check(faults.named()); err != nil {
		return err
	} else if err := faults.Check(); err != nil {
		return err
	}
	r := rules{faults, map[netip.AddrPort]int{}}
	for _, i := range p.Numbers() {
		text, _ := os.ReadFile(filepath.Join(p.DataDir(i), socketFile)) // no file is no address
		if addr, err := netip.ParseAddrPort(string(text)); err == nil {
			r.Numbers[addr] = i
		} else if _, err := os.Stat(filepath.Join(p.DataDir(i), socketFile)); err != nil && p.running(i) {
			return fmt.Errorf("peer %d takes no faults, since \"peer testnet\" did not start it; kill it and start it again", i)
		}
	}
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return atomicwriter.WriteFile(path, text, 0o600)
}

// prepareFaults returns the flags that peer i needs to obey faults, if it is to.
func (p Processes) prepareFaults(i int) (flags []string, err error) {
	path := filepath.Join(p.DataDir(i), socketFile)
	if !p.Faulty {
		return nil, os.RemoveAll(path)
	}
	// The file marks a peer that will obey, before it has an address.
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	return []string{"--" + FaultyFlag}, file.Close()
}
