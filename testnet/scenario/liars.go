package scenario

import (
	"context"
	"errors"
	"fmt"
	"math/bits"

	"github.com/ringkad/ringkad/testnet"
)

const (
	// closerBits puts the liars about 16 times nearer to a key than its closest peer.
	closerBits = 4
	// liarsBootstrap leaves them a way in if one peer is killed meanwhile.
	liarsBootstrap = 3
)

// startLiars surrounds a key with liars, which stay until the run ends.
func (r *run) startLiars(ctx context.Context, f Fault) error {
	members := r.roster.in(running)
	if len(members) == 0 {
		return errors.New("no peer is running for the liars to join")
	}
	defer r.journal.change(Sybil, fmt.Sprintf("%d liars at %q", f.Count, f.Key))()
	config := testnet.LiarConfig{
		Keys: testnet.GrindKeys(f.Key, f.Count, bits.Len(uint(len(members)))+closerBits, r.Seed+uint64(len(r.liars))),
		Lies: f.Lies,
	}
	for range f.Count {
		config.Sockets = append(config.Sockets, r.roster.socket())
	}
	for _, m := range members[:min(len(members), liarsBootstrap)] {
		config.Bootstrap = append(config.Bootstrap, m.info)
	}
	liars, err := testnet.StartLiars(ctx, config)
	if err == nil {
		r.liars = append(r.liars, liars)
	}
	return err
}
