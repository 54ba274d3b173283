package scenario

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/api"
	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/testnet"
	"github.com/ringkad/ringkad/testnet/history"
)

// world is where a scenario runs. It is safe for concurrent use.
type world interface {
	testnet.Fleet
	up(ctx context.Context, peers int) error
	// down stops everything, and returns the peers that had to be forced.
	down(ctx context.Context) (hung testnet.Peers, err error)
	// socket returns a place on the peers' network.
	socket() *testnet.Socket

	address(ctx context.Context, i int) (peer.AddrInfo, error)
	do(ctx context.Context, i int, r request) (answer, error)
	trace(ctx context.Context, i int, key string) (node.Trace, error)
	ring(ctx context.Context, i int) (node.Ring, error)
	// usage has what it could measure.
	usage(ctx context.Context, i int) map[Resource]int64
}

type request struct {
	verb  history.Verb
	key   string
	value []byte
	ttl   time.Duration
}

type answer struct {
	value    []byte
	sequence uint64
	stale    bool
}

// publisher signs all of a run's entries, on whichever peer they are written.
type publisher struct {
	key crypto.PrivKey
	id  peer.ID
}

func newPublisher() (p publisher, err error) {
	if p.key, _, err = crypto.GenerateEd25519Key(nil); err == nil {
		p.id, err = peer.IDFromPrivateKey(p.key)
	}
	return p, err
}

// errNoReply marks a request of whose fate the peer said nothing.
var errNoReply = errors.New("no reply")

// outcomeOf takes a peer at its word: a failed write has no effect unless it says so.
func outcomeOf(verb history.Verb, err error) history.Outcome {
	reply, overHTTP := errors.AsType[*api.Error](err)
	switch {
	case err == nil:
		return history.Done
	case errors.Is(err, node.ErrNotFound):
		return history.None
	case verb == history.Get:
		return history.Failed
	case errors.Is(err, node.ErrUncertain), errors.Is(err, errNoReply), overHTTP && strings.Contains(reply.Message, node.ErrUncertain.Error()):
		return history.Uncertain
	}
	return history.Failed
}
