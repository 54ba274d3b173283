package node_test

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	p2p "github.com/libp2p/go-libp2p/core/protocol"

	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/protocol"
	"github.com/ringkad/ringkad/testnet"
)

func (w world) stranger() host.Host {
	h, err := libp2p.New(w.net.Socket().HostOption(), libp2p.DisableMetrics())
	w.ok(err)
	return h
}

// send writes raw bytes to a peer, and returns all that comes back.
func (w world) send(from host.Host, to int, id p2p.ID, frames []byte) ([]byte, error) {
	w.ok(from.Connect(w.t.Context(), w.Node(to).AddrInfo()))
	s, err := from.NewStream(w.t.Context(), w.Node(to).ID(), id)
	w.ok(err)
	defer s.Close()
	_, _ = s.Write(frames)
	_ = s.CloseWrite()
	return io.ReadAll(s)
}

// forgery is a newer entry under "k" in the name of key, with a bad signature.
func (w world) forgery(key crypto.PrivKey) *protocol.Entry {
	e, err := protocol.Sign("another swarm", key, protocol.Succeed(protocol.Header{}, protocol.Value, "k", "", day, time.Now().Add(day)), []byte("forged"))
	w.ok(err)
	return e
}

func TestBadFramesChangeNothing(t *testing.T) {
	simulate(t, testnet.Config{Peers: 2}, func(w world) {
		key, _, _ := crypto.GenerateEd25519Key(nil)
		w.put(1, "k", "v", node.As(key))
		h := w.stranger()
		defer h.Close()
		forged := protocol.Request{Call: protocol.Write{Entry: w.forgery(key)}}.Frame(protocol.Public)
		kad := func(m protocol.KadMessage) []byte { return m.Frame(protocol.Public) }
		victim := kbucket.NewContact(w.Node(1).ID(), w.Node(1).AddrInfo().Addrs)
		for name, frames := range map[string][]byte{
			"truncated": forged[:len(forged)/2], "garbage": append([]byte{40}, bytes.Repeat([]byte{0xff}, 40)...),
			"oversized": binary.AppendUvarint(nil, 1<<40), "endless length": bytes.Repeat([]byte{0xff}, 20), "empty": {0},
			"unknown type":     {2, 0x08, 0x63},
			"invalid record":   kad(protocol.KadMessage{Key: "/pk/x", Record: &protocol.Record{Key: "/pk/x", Value: []byte("v")}}),
			"another provider": kad(protocol.KadMessage{Type: protocol.AddProvider, Key: string(content("x").Hash()), Providers: []*kbucket.Contact{victim}}),
		} {
			for _, id := range []p2p.ID{protocol.DefaultSwarm.Kad(), protocol.DefaultSwarm.Ring()} {
				if _, err := w.send(h, 0, id, frames); err == nil && (id == protocol.DefaultSwarm.Kad() || name != "invalid record" && name != "another provider") {
					w.t.Errorf("%s on %s did not reset the stream", name, id)
				}
			}
		}
		if reply := w.call(h, 0, protocol.Write{Entry: w.forgery(key)}); reply.Refusal != protocol.ErrForged.Error() {
			w.t.Fatalf("a forgery got %+v", reply)
		}
		w.expect(0, "k", "v")
		_, err := w.providers(0, "x")
		w.is(err, node.ErrNotFound)
	})
}

func answerAll(h host.Host, reply *protocol.Reply) {
	h.SetStreamHandler(protocol.DefaultSwarm.Ring(), func(s network.Stream) {
		defer s.Close()
		for r := bufio.NewReader(s); ; {
			if _, err := protocol.ReadFrame(r, protocol.MaxRequest); err != nil {
				return
			}
			_, _ = s.Write(reply.Frame(protocol.Public))
		}
	})
}

// call sends one request to a peer, as a server.
func (w world) call(from host.Host, to int, call protocol.Call) *protocol.Reply {
	frame, err := w.send(from, to, protocol.DefaultSwarm.Ring(), protocol.Request{Server: contactOf(from), Call: call}.Frame(protocol.Public))
	w.ok(err)
	body, err := protocol.ReadFrame(bufio.NewReader(bytes.NewReader(frame)), protocol.MaxReply)
	w.ok(err)
	reply, err := protocol.DecodeReply(body, protocol.Public)
	w.ok(err)
	return reply
}

func contactOf(h host.Host) *kbucket.Contact { return kbucket.NewContact(h.ID(), h.Addrs()) }

// The usurper takes the highest term there is, lists only itself as a member,
// and never runs a round.
func TestLyingCoordinatorDelaysRepairAndNoMore(t *testing.T) {
	simulate(t, testnet.Config{Peers: 13}, func(w world) {
		usurper, outsider := w.stranger(), w.stranger()
		defer usurper.Close()
		defer outsider.Close()
		answerAll(usurper, &protocol.Reply{})
		keys := slices.DeleteFunc(w.putMany(60), func(key string) bool { // all but those that the usurper should hold
			target := kbucket.PositionOf(key)
			return target.Compare(contactOf(usurper).Position(), contactOf(w.Node(w.byDistance(key)[9]).Host()).Position()) < 0
		})
		w.ok(w.Kill(0, 1))
		roster := []*kbucket.Contact{contactOf(usurper)}
		beat := protocol.Beat{View: protocol.ViewID{Term: uint64(time.Now().Unix())}, Roster: roster, RosterHash: protocol.RosterHash(roster)}
		for end := time.Now().Add(6 * time.Minute); time.Now().Before(end); time.Sleep(time.Second) {
			task.Each(w.Live(), 16, func(i int) { w.call(usurper, i, beat) })
		}
		if ring := w.Node(2).Ring(); ring.Coordinator != usurper.ID() || ring.Repair.Rounds > 3 {
			w.t.Fatalf("the usurper did not rule: %+v", ring)
		}
		if w.call(usurper, 2, protocol.Pull{Sources: []protocol.Source{{From: contactOf(outsider), Ranges: []kbucket.Prefix{{}}}}}).Refusal == "" {
			w.t.Fatal("a member agreed to call on an outsider")
		}
		w.fullyCopied(0, keys)
		w.ok(usurper.Close())
		w.coordinators(2 * time.Minute)
	})
}

func TestLyingHolderCannotForgeAValue(t *testing.T) {
	simulate(t, testnet.Config{Peers: 2}, func(w world) {
		key, _, _ := crypto.GenerateEd25519Key(nil)
		w.put(1, "k", "v", node.As(key))
		time.Sleep(time.Second)
		liar, lie := w.stranger(), &protocol.Reply{Entries: []*protocol.Entry{w.forgery(key)}}
		defer liar.Close()
		answerAll(liar, lie)
		w.ok(liar.Connect(w.t.Context(), w.Node(0).AddrInfo()))
		w.ok(w.Stop(1)) // every majority now includes the liar
		w.expect(0, "k", "v")
		trace, err := w.Node(0).Trace(w.t.Context(), "k")
		if err != nil || len(trace.Visits) < 2 || slices.Contains(trace.Holders, liar.ID()) {
			w.t.Fatalf("%+v, %v", trace, err)
		}
	})
}
