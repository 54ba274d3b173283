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

// send writes raw bytes to peer 0, and returns all that comes back.
func (w world) send(from host.Host, id p2p.ID, frames []byte) ([]byte, error) {
	w.ok(from.Connect(w.t.Context(), w.Node(0).AddrInfo()))
	s, err := from.NewStream(w.t.Context(), w.Node(0).ID(), id)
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
				if _, err := w.send(h, id, frames); err == nil && (id == protocol.DefaultSwarm.Kad() || name != "invalid record" && name != "another provider") {
					w.t.Errorf("%s on %s did not reset the stream", name, id)
				}
			}
		}
		frame, err := w.send(h, protocol.DefaultSwarm.Ring(), forged)
		w.ok(err)
		body, err := protocol.ReadFrame(bufio.NewReader(bytes.NewReader(frame)), protocol.MaxReply)
		w.ok(err)
		if reply, err := protocol.DecodeReply(body, protocol.Public); err != nil || reply.Refusal != protocol.ErrForged.Error() {
			w.t.Fatalf("a forgery got %+v, %v", reply, err)
		}
		w.expect(0, "k", "v")
		_, err = w.providers(0, "x")
		w.is(err, node.ErrNotFound)
	})
}

func TestLyingHolderCannotForgeAValue(t *testing.T) {
	simulate(t, testnet.Config{Peers: 2}, func(w world) {
		key, _, _ := crypto.GenerateEd25519Key(nil)
		w.put(1, "k", "v", node.As(key))
		time.Sleep(time.Second)
		liar, lie := w.stranger(), &protocol.Reply{Entries: []*protocol.Entry{w.forgery(key)}}
		defer liar.Close()
		liar.SetStreamHandler(protocol.DefaultSwarm.Ring(), func(s network.Stream) {
			defer s.Close()
			for r := bufio.NewReader(s); ; {
				if _, err := protocol.ReadFrame(r, protocol.MaxRequest); err != nil {
					return
				}
				_, _ = s.Write(lie.Frame(protocol.Public))
			}
		})
		w.ok(liar.Connect(w.t.Context(), w.Node(0).AddrInfo()))
		w.ok(w.Stop(1)) // every majority now includes the liar
		w.expect(0, "k", "v")
		trace, err := w.Node(0).Trace(w.t.Context(), "k")
		if err != nil || len(trace.Visits) < 2 || slices.Contains(trace.Holders, liar.ID()) {
			w.t.Fatalf("%+v, %v", trace, err)
		}
	})
}
