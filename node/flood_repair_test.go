package node_test

import (
	"bufio"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"

	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/protocol"
	"github.com/ringkad/ringkad/testnet"
)

// peddler returns a host that offers entries to whoever pulls, one after each pause.
// It says that subnet 0x0808 wrote them.
func (w world) peddler(key string, count, size int, pause time.Duration) host.Host {
	h, entries := w.stranger(), map[protocol.Address]*protocol.Entry{}
	var stamps []protocol.Stamp
	for i := range count {
		e := w.junk(key, fmt.Sprint(i), size).Entry
		entries[e.Address()], stamps = e, append(stamps, protocol.Stamp{Address: e.Address(), Version: e.Version(), Origin: 0x0808})
	}
	h.SetStreamHandler(protocol.DefaultSwarm.Ring(), func(s network.Stream) {
		defer s.Close()
		for r := bufio.NewReader(s); ; {
			body, err := protocol.ReadFrame(r, protocol.MaxRequest)
			if err != nil {
				return
			}
			var reply protocol.Reply
			switch request, _ := protocol.DecodeRequest(body, "", protocol.Public); call := request.Call.(type) {
			case protocol.Compare:
				reply.Fingerprints = slices.Repeat([]protocol.Fingerprint{{Count: 1}}, len(call.Ranges))
			case protocol.List:
				reply.Stamps = stamps
			case protocol.Fetch:
				time.Sleep(pause)
				reply.Entries, reply.Covered = []*protocol.Entry{entries[call.Addresses[0]]}, 1
			}
			_, _ = s.Write(reply.Frame(protocol.Public))
		}
	})
	return h
}

func (w world) orderPull(from host.Host) *protocol.Reply {
	return w.askAsClient(from, 0, protocol.Pull{Sources: []protocol.Source{{From: contactOf(from), Ranges: []kbucket.Prefix{{}}}}})
}

func TestAPullStopsFetchingWhatItCannotStore(t *testing.T) {
	simulate(t, testnet.Config{Peers: 1, Adjust: func(_ int, c *node.Config) { c.Quota = 1 << 20 }}, func(w world) {
		w.net.SetLink(testnet.Link{MinRTT: time.Millisecond, MaxRTT: time.Millisecond})
		h := w.peddler("junk", 120, node.MaxValue, 0)
		defer h.Close()
		w.orderPull(h)
		if fetched := w.Node(0).Ring().Repair.PulledBytes; fetched < 4<<20 || fetched > 5<<20 {
			w.t.Fatalf("it fetched %d bytes", fetched)
		}
	})
}

func TestSlowPullsHoldUpNoOtherForLong(t *testing.T) {
	simulate(t, testnet.Config{Peers: 1}, func(w world) {
		const pause = 5 * time.Second
		slow, prompt := w.peddler("junk", 50, 0, pause), w.peddler("k", 1, 0, 0)
		defer time.Sleep(pause)
		defer slow.Close()
		defer prompt.Close()
		w.ok(slow.Connect(w.t.Context(), w.Node(0).AddrInfo()))
		refusals := task.Map(slices.Repeat([]host.Host{slow}, 5), 5, func(h host.Host) string { return w.orderPull(h).Refusal })
		if got := strings.Join(refusals, ""); got != "too many pulls are waiting" || w.orderPull(prompt).Refusal != "" {
			w.t.Fatalf("five pulls got %q, or another peer's was refused", refusals)
		}
		time.Sleep(30 * time.Second)
		if stamps := w.askAsClient(prompt, 0, protocol.List{Range: new(kbucket.PositionOf("k")).Prefix(64)}).Stamps; len(stamps) != 1 {
			w.t.Fatal("the other peer's entry was not pulled")
		}
	})
}
