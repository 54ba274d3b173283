package transport_test

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"

	"github.com/ringkad/ringkad/internal/bubble"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/internal/transport"
	"github.com/ringkad/ringkad/protocol"
	"github.com/ringkad/ringkad/testnet"
)

// blank is a frame of so many zeros.
type blank int

func (b blank) Frame(protocol.Scope) []byte {
	return append(binary.AppendUvarint(nil, uint64(b)), make([]byte, b)...)
}

func (blank) Class() protocol.Class { return protocol.Bulk }

// rig is a server and two clients, on hosts that have no limits of their own.
type rig struct {
	t                    *testing.T
	server, heavy, light *transport.Network
	arrived              chan struct{}
	heavyHost            host.Host
}

// onRig has the server answer the heavy client only once the script has ended.
func onRig(t *testing.T, script func(rig)) {
	t.Parallel()
	bubble.Test(t, func(t *testing.T) {
		sim := testnet.NewSimnet(testnet.Link{})
		t.Cleanup(sim.Close)
		var last host.Host
		start := func() *transport.Network {
			h, err := libp2p.New(sim.Socket().HostOption(), libp2p.DisableMetrics(), libp2p.ResourceManager(&network.NullResourceManager{}))
			if err != nil {
				t.Fatal(err)
			}
			n := transport.New(h, nil, protocol.DefaultSwarm)
			t.Cleanup(func() {
				n.Close()
				_ = h.Close()
			})
			last = h
			return n
		}
		r := rig{t: t, server: start(), light: start(), heavy: start(), arrived: make(chan struct{}, 1)}
		r.heavyHost = last
		r.server.Serve(transport.Ring, func(from transport.Remote, _ []byte) (transport.Message, error) {
			if from.ID == r.heavy.LastSelf().ID() {
				r.arrived <- struct{}{}
				<-t.Context().Done()
			}
			return blank(0), nil
		})
		script(r)
	})
}

func (r rig) ask(ctx context.Context, from *transport.Network, size int) error {
	_, _, err := from.Exchange(ctx, r.server.LastSelf(), transport.Ring, blank(size))
	return err
}

// hold leaves requests with the server, whose streams the client has given up.
func (r rig) hold(requests, size int) {
	r.t.Helper()
	for i := range requests {
		ctx, cancel := context.WithCancel(r.t.Context())
		failed := make(chan error, 1)
		go func() { failed <- r.ask(ctx, r.heavy, size) }()
		select {
		case <-r.arrived:
			cancel()
			if <-failed == nil {
				r.t.Fatalf("request %d was answered after it was cancelled", i)
			}
		case err := <-failed:
			r.t.Fatalf("request %d: %v", i, err)
		}
		cancel()
	}
}

func (r rig) expectShed(size int) {
	r.t.Helper()
	// A caller of the table takes task.ErrBusy for no sign of death.
	if err := r.ask(r.t.Context(), r.heavy, size); !errors.Is(err, transport.ErrBusy) || !errors.Is(err, task.ErrBusy) {
		r.t.Fatalf("got %v, want to be shed", err)
	}
	start := time.Now()
	if err := r.ask(r.t.Context(), r.light, size); err != nil || time.Since(start) > time.Second {
		r.t.Fatalf("another peer got %v after %v", err, time.Since(start))
	}
}

func TestAPeerHoldsTwoMiBOfRequests(t *testing.T) {
	onRig(t, func(r rig) {
		r.hold(16, protocol.MaxRequest)
		r.hold(1, 8<<10)
		r.expectShed(8<<10 + 1)
		if err := r.ask(r.t.Context(), r.light, protocol.MaxRequest+1); !errors.Is(err, transport.ErrRefused) {
			r.t.Fatalf("a request over the limit got %v", err)
		}
	})
}

func TestAPeerHolds256Streams(t *testing.T) {
	onRig(t, func(r rig) {
		r.hold(255, 1)
		// QUIC allows no more on one connection.
		_ = r.heavyHost.Network().ClosePeer(r.server.LastSelf().ID())
		r.hold(1, 1)
		r.expectShed(1)
	})
}

func TestAPeerThatDoesNotReadHoldsEightMiBOfReplies(t *testing.T) {
	onRig(t, func(r rig) {
		const reply = 1<<20 - 3 // 1 MiB with its length, and more than a stream's window
		r.server.Serve(transport.Ring, func(transport.Remote, []byte) (transport.Message, error) { return blank(reply), nil })
		_ = r.heavy.Dial(r.t.Context(), r.server.LastSelf()) // a failure shows below
		streams := make([]network.Stream, 9)
		for i := range streams {
			var err error
			if streams[i], err = r.heavyHost.NewStream(r.t.Context(), r.server.LastSelf().ID(), protocol.DefaultSwarm.Ring()); err != nil {
				r.t.Fatal(err)
			}
		}
		for _, s := range streams {
			_, _ = s.Write(blank(0).Frame(protocol.Public))
			time.Sleep(time.Second)
		}
		for i, err := range task.Map(streams, len(streams), func(s network.Stream) error {
			_, err := protocol.ReadFrame(bufio.NewReader(s), reply)
			return err
		}) {
			if shed := errors.Is(err, &network.StreamError{ErrorCode: network.StreamRateLimited, Remote: true}); shed != (i == 8) || !shed && err != nil {
				r.t.Errorf("reply %d: %v", i, err)
			}
		}
	})
}
