package swap

import (
	"context"
	"sync"

	"github.com/ipfs/boxo/bitswap/message"
	bsnetwork "github.com/ipfs/boxo/bitswap/network"
	"github.com/ipfs/boxo/bitswap/server"
	"github.com/ipfs/boxo/blockstore"
	blocks "github.com/ipfs/go-block-format"
	"github.com/ipfs/go-cid"
	ipld "github.com/ipfs/go-ipld-format"
	pool "github.com/libp2p/go-buffer-pool"
	"github.com/libp2p/go-libp2p/core/peer"
)

const (
	// Each sender holds a message twice, so these bound the server's memory.
	senders      = 12
	messageBytes = 256 << 10
	// inFlight is how much one peer is sent at once: a window for a fast, far link.
	// Under a cap it is one block, so that every peer has a turn.
	inFlight, inFlightCapped = 8 << 20, 1 << 20
	readers                  = 4
)

// Blocks is all that is served.
type Blocks interface {
	Size(cid.Cid) (size int, found bool, err error)
	AppendBlock(b []byte, c cid.Cid) (data []byte, found bool, err error)
}

// lazyServer starts boxo's server at the first want. Its two dozen goroutines and
// its timers would be most of an idle peer's work.
type lazyServer struct {
	network bsnetwork.BitSwapNetwork
	config  Config

	mu      sync.Mutex
	running *server.Server
	closed  bool
}

func (l *lazyServer) get(start bool) *server.Server {
	l.mu.Lock()
	defer l.mu.Unlock()
	if start && l.running == nil && !l.closed {
		outstanding := inFlight
		if l.config.Upload > 0 {
			outstanding = inFlightCapped
		}
		l.running = server.New(context.Background(), recycling{l.network}, readOnly{blocks: l.config.Blocks},
			server.TaskWorkerCount(senders), server.EngineTaskWorkerCount(readers), server.EngineBlockstoreWorkerCount(readers),
			server.WithTargetMessageSize(messageBytes), server.MaxOutstandingBytesPerPeer(outstanding))
	}
	return l.running
}

func (l *lazyServer) receive(ctx context.Context, from peer.ID, m message.BitSwapMessage) {
	if len(m.Wantlist()) == 0 {
		return
	}
	if s := l.get(true); s != nil {
		if s.ReceiveMessage(ctx, from, m); l.config.Upload > 0 {
			l.reassure(ctx, from, m.Wantlist()[0])
		}
	}
}

// reassure says that we have a block. Under a cap every sender may be busy for
// longer than a peer waits for a sign of life.
func (l *lazyServer) reassure(ctx context.Context, to peer.ID, want message.Entry) {
	if _, found, _ := l.config.Blocks.Size(want.Cid); found && !want.Cancel {
		ctx, cancel := context.WithTimeout(ctx, askAgain)
		defer cancel()
		have := message.New(false)
		have.AddHave(want.Cid)
		_ = l.network.SendMessage(ctx, to, have) // it asks again
	}
}

func (l *lazyServer) disconnected(id peer.ID) {
	if s := l.get(false); s != nil {
		s.PeerDisconnected(id)
	}
}

func (l *lazyServer) close() {
	l.mu.Lock()
	s := l.running
	l.running, l.closed = nil, true
	l.mu.Unlock()
	if s != nil {
		s.Close()
	}
}

// recycling uses the buffers of blocks again once they are sent. Otherwise a
// transfer keeps the collector busy.
type recycling struct{ bsnetwork.BitSwapNetwork }

func (r recycling) SendMessage(ctx context.Context, to peer.ID, m message.BitSwapMessage) error {
	err := r.BitSwapNetwork.SendMessage(ctx, to, m)
	for _, block := range m.Blocks() {
		pool.Put(block.RawData()) // the server looks only at their lengths from here on
	}
	return err
}

// readOnly has the three methods of a blockstore that boxo's server calls.
type readOnly struct {
	blockstore.Blockstore
	blocks Blocks
}

func (r readOnly) Has(_ context.Context, c cid.Cid) (bool, error) {
	_, found, err := r.blocks.Size(c)
	return found, err
}

func (r readOnly) GetSize(_ context.Context, c cid.Cid) (int, error) {
	size, found, err := r.blocks.Size(c)
	if err == nil && !found {
		err = ipld.ErrNotFound{Cid: c}
	}
	return max(size, 1), err // boxo would take an empty block for a missing one
}

func (r readOnly) Get(_ context.Context, c cid.Cid) (blocks.Block, error) {
	size, _, _ := r.blocks.Size(c) // whatever is wrong shows again below
	data, found, err := r.blocks.AppendBlock(pool.Get(size)[:0], c)
	if err != nil {
		return nil, err
	} else if !found {
		return nil, ipld.ErrNotFound{Cid: c}
	}
	return blocks.NewBlockWithCid(data, c)
}
