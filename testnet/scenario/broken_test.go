package scenario_test

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	p2p "github.com/libp2p/go-libp2p/core/protocol"

	"github.com/ringkad/ringkad/internal/transport"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/protocol"
	"github.com/ringkad/ringkad/testnet/history"
	"github.com/ringkad/ringkad/testnet/scenario"
)

// deafHost hands its node a harmless Find in place of some requests. The sender gets
// a reply with no refusal, and takes it that the thing was done.
type deafHost struct {
	host.Host
	ignores func(protocol.Call) bool
}

func (h deafHost) SetStreamHandler(id p2p.ID, handle network.StreamHandler) {
	h.Host.SetStreamHandler(id, func(s network.Stream) {
		if id == protocol.DefaultSwarm.Ring() {
			s = &deafStream{Stream: s, in: bufio.NewReader(s), ignores: h.ignores}
		}
		handle(s)
	})
}

type deafStream struct {
	network.Stream
	ignores func(protocol.Call) bool
	in      *bufio.Reader
	out     bytes.Buffer
}

func (s *deafStream) Read(b []byte) (int, error) {
	if s.out.Len() == 0 {
		body, err := protocol.ReadFrame(s.in, protocol.MaxRequest)
		if err != nil {
			return 0, err
		}
		if request, err := protocol.DecodeRequest(body, s.Conn().RemotePeer(), protocol.Public); err == nil && s.ignores(request.Call) {
			request.Call = protocol.Find{Key: "anything"}
			s.out.Write(request.Frame(protocol.Public))
		} else {
			s.out.Write(append(binary.AppendUvarint(nil, uint64(len(body))), body...))
		}
	}
	return s.out.Read(b)
}

// ignoring puts every node on a deafHost.
func ignoring(ignores func(protocol.Call) bool) func(*testing.T) scenario.Config {
	return func(t *testing.T) scenario.Config {
		hosts := make(chan host.Host, 100)
		closeHosts := func(p scenario.Progress) {
			for p.Stage == scenario.Stopping && len(hosts) > 0 {
				_ = (<-hosts).Close()
			}
		}
		return scenario.Config{Progress: closeHosts, Adjust: func(_ int, config *node.Config) {
			h, err := transport.NewHost(transport.HostConfig{Key: config.Identity, ListenUDP: config.ListenUDP})
			if err == nil {
				hosts <- h
				err = h.Network().Listen(config.Listen...)
			}
			if err != nil {
				t.Error(err)
			}
			*config = node.Config{Host: deafHost{h, ignores}, Mode: config.Mode, Bootstrap: config.Bootstrap}
		}}
	}
}

// catches runs a scenario twice on the same kind of host, so that only the fault differs.
func catches(t *testing.T, file string, ignores func(protocol.Call) bool, kinds ...history.Kind) {
	t.Parallel()
	if sound := simulate(t, read(t, file), ignoring(func(protocol.Call) bool { return false })); !sound.Passed {
		t.Fatalf("sound peers fail: %+v", sound.Summary)
	}
	broken := simulate(t, read(t, file), ignoring(ignores))
	t.Log(broken.Counts, "in", broken.Audited, "keys")
	for _, kind := range kinds {
		if broken.Passed || !slices.Contains(failed(broken), string(kind)) {
			t.Errorf("nothing is found to be %s: %+v", kind, broken.Summary)
		}
	}
}

func TestCheckerCatchesHoldersThatAcknowledgeAndDoNotStore(t *testing.T) {
	catches(t, `
peers: 12
duration: 6s
settle: 5s
workload: {rate: 30/s, keys: 40, put: 50%, get: 50%}
`, func(call protocol.Call) bool {
		_, write := call.(protocol.Write)
		return write
	}, history.Stale, history.Lost)
}

func TestCheckerCatchesARepairThatMovesNothing(t *testing.T) {
	// Nothing is read meanwhile, since reads repair too. In the end no peer is left
	// that was there for the writes.
	catches(t, `
peers: 4
duration: 70s
workload: {rate: 10/s, keys: 1000, put: 100%, until: 3s}
faults:
  - {at: 5s, add: 4}
  - {at: 20s, kill: 0-1}
  - {at: 40s, add: 2}
  - {at: 60s, kill: 2-3}
`, func(call protocol.Call) bool {
		_, list := call.(protocol.List)
		return list
	}, history.Lost)
}

func TestCheckerCatchesARepairThatLeavesTooFewCopies(t *testing.T) {
	catches(t, `
peers: 10
duration: 10s
workload: {rate: 10/s, keys: 1000, put: 100%, until: 3s}
faults: {at: 5s, kill: 0-1}
`, func(call protocol.Call) bool {
		_, list := call.(protocol.List)
		return list
	}, history.Diverged)
}
