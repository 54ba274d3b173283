package replica

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"

	"github.com/ringkad/ringkad/protocol"
	"github.com/ringkad/ringkad/storage"
)

// renewAfter leaves two hours for a renewal to be late or to be retried.
const renewAfter = protocol.RenewEvery - 2*time.Hour

// renewal is an entry that this node keeps alive.
type renewal struct {
	entry  *protocol.Entry
	signer crypto.PrivKey // nil is the node's own key
}

// scheduleRenewal makes e the entry that is renewed at its address, or ends
// renewal there if e is not of that sort.
func (r *Replicas) scheduleRenewal(e *protocol.Entry, signer crypto.PrivKey) (err error) {
	if !e.Renewed {
		return r.renewals.Delete(string(e.Address()))
	}
	var key []byte
	if signer != nil {
		if key, err = crypto.MarshalPrivateKey(signer); err != nil {
			return err
		}
	}
	payload := append(append(binary.AppendUvarint(nil, uint64(len(key))), key...), e.Marshal()...)
	return r.renewals.Put(string(e.Address()), renewAfter, payload)
}

// renewal returns nil if this node renews nothing at the address.
func (r *Replicas) renewal(address protocol.Address) (*renewal, error) {
	payload, ok, err := r.renewals.Get(string(address))
	if !ok {
		return nil, err
	}
	keyBytes, n := binary.Uvarint(payload)
	if n <= 0 || keyBytes > uint64(len(payload)-n) {
		return nil, fmt.Errorf("%w: a renewal is cut short", storage.ErrDamaged)
	}
	var own renewal
	key, entry := payload[n:][:keyBytes], payload[n:][keyBytes:]
	if own.entry, err = protocol.UnmarshalEntry(entry); err == nil && len(key) > 0 {
		own.signer, err = crypto.UnmarshalPrivateKey(key)
	}
	return &own, err
}

// Renew renews this node's entries as they fall due, until ctx ends.
func (r *Replicas) Renew(ctx context.Context) {
	r.renewals.Run(ctx, func(ctx context.Context, address string) error {
		return r.writing.Do(ctx, protocol.Address(address), func() error {
			return r.operate(ctx, func() (func(context.Context), error) { return r.renew(ctx, protocol.Address(address)) })
		})
	})
}

func (r *Replicas) renew(ctx context.Context, address protocol.Address) (tail func(context.Context), err error) {
	own, err := r.renewal(address)
	if err != nil || own == nil {
		return nil, err
	}
	call := protocol.Read{Key: own.entry.Key, Subkey: own.entry.Subkey, Publisher: own.entry.Publisher, NoValues: true}
	rd, err := r.gather(ctx, call, func(rd *reading) bool { return len(rd.newest) > 0 })
	if err != nil {
		return nil, err
	}
	if own.ended(rd.newest[call.Publisher], r.Store.Now()) {
		return nil, r.renewals.Delete(string(address))
	}
	e, err := protocol.Sign(r.Swarm, cmp.Or(own.signer, r.Key), own.entry.Renew(r.Store.Now()), own.entry.Value())
	if err != nil {
		return nil, err
	}
	wr := r.startWriting(e, rd)
	_, err = wr.await(ctx, own.signer)
	return wr.finish, err
}

// ended reports whether renewal must stop for good, given the newest version
// that the holders have. Under a shared key, an entry that has expired may
// since have been replaced by one that has expired too, and left no trace.
func (own *renewal) ended(newest *protocol.Entry, now time.Time) bool {
	if own.signer != nil && !own.entry.Live(now) {
		return true
	}
	// A renewal of ours that failed half-way is newer, but is no replacement.
	return newest.Version().Compare(own.entry.Version()) > 0 && !newest.Renews(own.entry)
}
