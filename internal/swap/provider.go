package swap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ipfs/boxo/bitswap/message"
	messagepb "github.com/ipfs/boxo/bitswap/message/pb"
	bsnetwork "github.com/ipfs/boxo/bitswap/network"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	ma "github.com/multiformats/go-multiaddr"
	"github.com/multiformats/go-multistream"

	"github.com/ringkad/ringkad/internal/reach"
	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/internal/transport"
)

const (
	connectTimeout = 15 * time.Second
	// farewellWait bounds the cancelling of wants.
	farewellWait = 200 * time.Millisecond
)

// provider is a session's way to send wants to one peer, without waiting for it.
type provider struct {
	stop     context.CancelFunc
	received *atomic.Int64 // bytes from the peer, for any session
	lastLook int64

	wake    task.Signal
	mu      sync.Mutex
	asked   int32
	pending []order // bounded by the plan's wants, and the time that sending may take
}

func (p *provider) tell(o order) {
	if len(o.wants)+len(o.cancels) > 0 {
		p.mu.Lock()
		p.pending = append(p.pending, o)
		p.mu.Unlock()
		p.wake.Raise()
	}
}

// news returns how many bytes have come since the last call.
func (p *provider) news() int {
	before := p.lastLook
	p.lastLook = p.received.Load()
	return int(p.lastLook - before)
}

// connect adds a provider to the plan once it is reached, and drops it when it is lost.
func (s *Session) connect(info peer.AddrInfo) *provider {
	ctx, stop := context.WithCancel(s.tasks.Context())
	received, leave := s.exchange.join(s, info.ID)
	p := &provider{stop: stop, received: received, lastLook: received.Load(), wake: task.NewSignal()}
	s.tasks.Go(func(context.Context) {
		defer stop()
		err := p.run(ctx, s.exchange, info, func() { s.post(func(time.Time) { s.plan.add(info.ID) }) })
		leave()
		s.post(func(time.Time) {
			if s.providers[info.ID] != p {
				return // the plan dropped it
			}
			if source := s.plan.source(info.ID); source != nil {
				s.plan.drop(source, err)
			}
			s.plan.dropped[info.ID] = dismissal{why: err}
		})
	})
	return p
}

func (p *provider) run(ctx context.Context, x *Exchange, info peer.AddrInfo, ready func()) error {
	limited, err := x.connect(ctx, info)
	if err != nil {
		return describe(err)
	}
	if limited != nil {
		var stop func()
		ctx, stop = x.whileRelayed(ctx, limited)
		defer stop()
	}
	err = p.converse(ctx, x, info.ID, ready)
	return cmp.Or(context.Cause(ctx), describe(err))
}

// converse sends wants until ctx ends.
func (p *provider) converse(ctx context.Context, x *Exchange, id peer.ID, ready func()) error {
	sender, err := x.open(ctx, id)
	if err != nil {
		return err
	}
	ready()
	defer sender.Reset() //nolint:errcheck // nothing follows
	for p.wake.Wait(ctx, time.Hour) {
		if m := p.message(); !m.Empty() {
			if err := sender.SendMsg(ctx, m); err != nil {
				return err
			}
		}
	}
	// On a stream of its own, which is closed and not reset, so that it arrives.
	if m := p.message(); !m.Empty() && x.network.IsConnectedToPeer(ctx, id) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewellWait)
		defer cancel()
		_ = x.network.SendMessage(ctx, id, m) // or it sends blocks for nothing
	}
	return ctx.Err()
}

// message takes all that is pending. Earlier wants get the higher priority.
func (p *provider) message() message.BitSwapMessage {
	p.mu.Lock()
	defer p.mu.Unlock()
	m, orders := message.New(false), p.pending
	p.pending = nil
	for _, o := range orders {
		for _, c := range o.cancels {
			m.Remove(c)
			m.Cancel(c)
		}
		for _, c := range o.wants {
			m.Remove(c)
			m.AddEntry(c, math.MaxInt32-p.asked, messagepb.Message_Wantlist_Block, true)
			p.asked = (p.asked + 1) % math.MaxInt32
		}
	}
	return m
}

// connect looks a provider up if its record is of no use: a record lasts two days,
// and the provider may have moved, or changed its relays.
func (x *Exchange) connect(ctx context.Context, info peer.AddrInfo) (limited network.Conn, err error) {
	if limited, err = reach.Connect(ctx, x.config.Host, info); err == nil || ctx.Err() != nil {
		return limited, err
	}
	search, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	found, _ := x.config.FindPeer(search, info.ID) // if this finds nothing, the dial's error stands
	if !slices.ContainsFunc(found.Addrs, func(addr ma.Multiaddr) bool { return !ma.Contains(info.Addrs, addr) }) {
		return nil, err
	}
	return reach.Connect(ctx, x.config.Host, found)
}

func (x *Exchange) open(ctx context.Context, id peer.ID) (bsnetwork.MessageSender, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	return x.network.NewMessageSender(ctx, id, &bsnetwork.MessageSenderOpts{MaxRetries: 2, SendTimeout: maxSilence})
}

func describe(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, multistream.ErrNotSupported[protocol.ID]{}):
		return errors.New("it does not speak Bitswap")
	}
	return fmt.Errorf("it cannot be reached: %w", transport.DialError(err))
}
