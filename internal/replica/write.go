package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/routing"

	"github.com/ringkad/ringkad/internal/lookup"
	"github.com/ringkad/ringkad/internal/overlay"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// slowUplink, in bytes a second, sizes the extra patience of a large write.
const slowUplink = 64 << 10

// ErrUncertain marks a failed write that some holder stored, or may have.
var ErrUncertain = errors.New("it may still take effect")

// Change is a write that is yet to be signed.
type Change struct {
	Kind        protocol.Kind
	Key, Subkey string
	Value       []byte
	TTL         time.Duration  // zero has the entry renewed
	Signer      crypto.PrivKey // nil is the node's own key
}

// Receipt says how a write stood when it returned.
type Receipt struct {
	Entry   *protocol.Entry
	Copies  int // holders that have it on disk
	Holders int // servers that are to hold it
}

// Write signs a change as the successor of whatever its publisher has at that
// address, and stores it on a majority of the holders. Deleting what is not
// there returns routing.ErrNotFound.
func (r *Replicas) Write(ctx context.Context, change Change) (receipt Receipt, err error) {
	signer := cmp.Or(change.Signer, r.Key)
	publisher, err := peer.IDFromPrivateKey(signer)
	if err != nil {
		return Receipt{}, err
	}
	call := protocol.Read{Key: change.Key, Subkey: change.Subkey, Publisher: publisher, NoValues: true}
	err = r.writing.Do(ctx, call.Prefix(), func() error {
		return r.operate(ctx, func() (func(context.Context), error) {
			previous, rd, err := r.predecessor(ctx, call, change.Kind == protocol.Tombstone)
			if err != nil {
				return nil, err
			}
			header := protocol.Succeed(previous, change.Kind, change.Key, change.Subkey, change.TTL, r.Store.Now())
			e, err := protocol.Sign(r.Swarm, signer, header, change.Value)
			if err != nil {
				return nil, err
			}
			wr := r.startWriting(e, rd)
			receipt, err = wr.await(ctx, change.Signer)
			// The tombstone still goes out, as the last one may have reached only a few.
			if err == nil && change.Kind == protocol.Tombstone && !previous.Live(header.Expires) {
				err = routing.ErrNotFound
			}
			return wr.finish, err
		})
	})
	return receipt, err
}

// predecessor returns the newest header that a write must replace, or the zero
// Header if there is none and none is required.
func (r *Replicas) predecessor(ctx context.Context, call protocol.Read, required bool) (protocol.Header, *reading, error) {
	// What we wrote ourselves counts even if its holders are gone.
	known := r.memory.recall(call, r.Store.Now())
	own, err := r.renewal(call.Prefix())
	if err != nil {
		return protocol.Header{}, nil, err
	} else if own != nil {
		known = append(known, markOf(own.entry))
	}
	rd, err := r.gather(ctx, call, func(rd *reading) bool { return !required || len(known)+len(rd.newest) > 0 })
	if err != nil {
		return protocol.Header{}, nil, err
	}
	if e := rd.newest[call.Publisher]; e != nil {
		known = append(known, markOf(e))
	}
	if len(known) == 0 {
		if required {
			err = routing.ErrNotFound
		}
		return protocol.Header{}, rd, err
	}
	newest := slices.MaxFunc(known, func(a, b mark) int { return a.version.Compare(b.version) })
	return newest.header(), rd, nil
}

// writing is one walk that stores an entry. A holder that fails is replaced by
// the next closest server.
type writing struct {
	*walk
	replicas *Replicas
	entry    *protocol.Entry
	stored   map[*lookup.Candidate]bool
	refusal  string
}

// startWriting sends e to the holders that a reading found.
func (r *Replicas) startWriting(e *protocol.Entry, after *reading) *writing {
	seeds := []*kbucket.Contact{}
	for _, c := range after.Candidates() {
		if !c.GivenUp() {
			seeds = append(seeds, c.Contact)
		}
	}
	return &writing{
		replicas: r, entry: e, stored: map[*lookup.Candidate]bool{},
		walk: overlay.Start(r.Servers, overlay.Query[*protocol.Reply]{
			Key: e.Key, Width: R, Care: lookup.Exact, Seeds: seeds,
			Allowance: time.Duration(R*len(e.Value())) * time.Second / slowUplink,
			Ask: func(ctx context.Context, c *kbucket.Contact) (*protocol.Reply, []*kbucket.Contact, error) {
				reply, err := r.ask(ctx, c, protocol.Write{Entry: e})
				return reply, nil, err
			},
		}),
	}
}

// await returns once a majority has the entry on disk, and this node has
// noted whether it must renew it.
func (wr *writing) await(ctx context.Context, signer crypto.PrivKey) (Receipt, error) {
	r := wr.replicas
	stored := func(c *lookup.Candidate) bool { return wr.stored[c] }
	for step := range wr.Steps(ctx) {
		if step.From != nil {
			wr.stored[step.From] = step.Reply.Refusal == ""
			wr.refusal = cmp.Or(wr.refusal, step.Reply.Refusal)
		}
		if majority(wr.Front(), stored) && r.connected(wr.walk) {
			break
		}
	}
	receipt := Receipt{wr.entry, count(wr.Candidates(), stored), len(wr.Front())}
	var err error
	if !majority(wr.Front(), stored) || !r.connected(wr.walk) {
		err = wr.Err(ctx)
	}
	if err == nil {
		err = r.Judge(ctx, r.others(wr.walk))
	}
	if err == nil && !majority(wr.Front(), stored) {
		err = fmt.Errorf("only %d of %d holders stored the entry: %s", receipt.Copies, receipt.Holders, cmp.Or(wr.refusal, "the others did not answer"))
	}
	if err != nil {
		refused := func(c *lookup.Candidate) bool { return c.State == lookup.Heard || answered(c) && !stored(c) }
		if count(wr.Candidates(), refused) < len(wr.Candidates()) {
			err = fmt.Errorf("%w; %w", err, ErrUncertain)
		}
		return receipt, err
	}
	r.memory.remember(r.Store.Now(), wr.entry)
	if err := r.scheduleRenewal(wr.entry, signer); err != nil {
		return receipt, fmt.Errorf("the entry is on %d holders, but this peer could not note whether to renew it: %w", receipt.Copies, err)
	}
	return receipt, nil
}

// finish keeps sending until R servers have answered.
func (wr *writing) finish(ctx context.Context) { _ = wr.Finish(ctx) }
