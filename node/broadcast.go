package node

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/tree"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// The limits on broadcasts.
const (
	MaxMessage = protocol.MaxMessage // bytes
	MaxTopic   = protocol.MaxLabel   // bytes
	MaxQueued  = tree.MaxQueued      // messages that wait for one listener
)

// BroadcastOptions adjust Broadcast. The zero value reaches every server.
type BroadcastOptions struct {
	// Prefix is a string of up to 64 0s and 1s. Only the servers whose positions
	// start with it get the message.
	Prefix string
}

// Message is a broadcast as a listener gets it.
type Message struct {
	Topic string
	Data  []byte
	// Origin signed the message, with its Prefix and when it was Sent. Anyone can
	// send on any topic.
	Origin peer.ID
	Prefix string
	Sent   time.Time
	// Missed counts the messages just before this one that were dropped, because
	// the listener had fallen MaxQueued behind.
	Missed int
}

// Broadcast signs a message and sends it to every ringkad server, this one
// included. Each hands it once to those who Listen on the topic there.
//
// It returns nil if any other server confirmed, or there is no other: the Reach says
// how far it got. A prefix under which there is no server is ErrNotFound.
func (n *Node) Broadcast(ctx context.Context, topic string, message []byte, options BroadcastOptions) (Reach, error) {
	scope, err := kbucket.ParsePrefix(options.Prefix)
	errand := protocol.Errand{Kind: protocol.Broadcast, Scope: scope, Topic: topic, Message: message}
	if err := cmp.Or(err, errand.Check()); err != nil {
		return Reach{}, invalid(err)
	}
	if err := n.inSwarm(ctx); err != nil {
		return Reach{}, err
	}
	tally, err := n.member.Tree.Send(ctx, errand)
	reach, others := reachOf(tally, scope), tally.Servers
	if n.dht.Serving.Load() && scope.Contains(n.entries.Servers.Position()) {
		others--
	}
	switch {
	case err != nil || others > 0:
		return reach, err
	case !reach.Complete():
		return reach, n.shortfall(tally, "no other server confirmed the message, though some may have it")
	case reach.Servers == 0:
		return reach, fmt.Errorf("no server is under the prefix %s: %w", scope, ErrNotFound)
	}
	return reach, nil
}

// Listen subscribes to a topic. The subscription is in place when it returns, and
// lasts until ctx ends or a loop over the messages does. Unless the loop breaks, its last
// value is an error: that of ctx, ErrClosed, or ErrNotServing if the node has become a client.
func (n *Node) Listen(ctx context.Context, topic string) (iter.Seq2[Message, error], error) {
	if err := protocol.CheckTopic(topic); err != nil {
		return nil, invalid(err)
	}
	if err := n.member.Settled(ctx); err != nil {
		return nil, err
	}
	messages, err := n.member.Tree.Listen(ctx, topic)
	if err != nil {
		return nil, err
	}
	return func(yield func(Message, error) bool) {
		messages(func(m tree.Message, err error) bool { return yield(Message(m), err) })
	}, nil
}
