package replica

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"

	"github.com/ringkad/ringkad/internal/ledger"
	"github.com/ringkad/ringkad/internal/schedule"
	"github.com/ringkad/ringkad/protocol"
	"github.com/ringkad/ringkad/storage"
)

const (
	// renewAfter leaves two hours for a renewal to be late or to be retried.
	renewAfter     = protocol.RenewEvery - 2*time.Hour
	renewalsAtOnce = 4096
)

// renewal is an entry that this node keeps alive.
type renewal struct {
	entry  *protocol.Entry
	signer crypto.PrivKey // nil is the node's own key
	// contested says that another node may write under the key: it is a team's, or
	// this node was restored.
	contested bool
}

var errNotRenewed = errors.New("the entry is no longer renewed")

// scheduleRenewals has the values that were stored renewed, or ends renewal where
// they are not of that sort.
func (r *Replicas) scheduleRenewals(jobs []*job) error {
	var renewed []schedule.Job
	var ended []string
	for _, j := range jobs {
		i := slices.IndexFunc(j.parcels, func(p *parcel) bool { return p.stored && p.entry.Writer == "" })
		switch {
		case i >= 0 && j.parcels[i].entry.Renewed:
			payload, err := renewal{entry: j.parcels[i].entry, signer: j.signer}.marshal()
			if err != nil {
				return err
			}
			renewed = append(renewed, schedule.Job{Name: string(j.address), Wait: renewAfter, Payload: payload})
		case i >= 0 && j.renewal != nil, j.renews && errors.Is(j.err, errNotRenewed):
			ended = append(ended, string(j.address))
		}
	}
	return errors.Join(r.renewals.Put(renewed...), r.renewals.Delete(ended...))
}

func (own renewal) marshal() (payload []byte, err error) {
	var key []byte
	if own.signer != nil {
		key, err = crypto.MarshalPrivateKey(own.signer)
	}
	return append(append(binary.AppendUvarint(nil, uint64(len(key))), key...), own.entry.Marshal()...), err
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
	if own.contested = own.signer != nil; err == nil && !own.contested {
		own.contested, err = r.Restored()
	}
	return &own, err
}

// Renew renews this node's entries as they fall due, until ctx ends.
func (r *Replicas) Renew(ctx context.Context) {
	var resending sync.WaitGroup
	defer resending.Wait()
	resending.Go(func() { r.resendRetired(ctx) })
	r.renewals.Run(ctx, renewalsAtOnce, func(ctx context.Context, addresses []string) (err error) {
		jobs := make([]*job, len(addresses))
		for i, address := range addresses {
			jobs[i] = &job{address: protocol.Address(address), renews: true, first: i}
		}
		for done := 0; done < len(jobs); {
			done = r.perform(ctx, jobs[done:])
		}
		for _, j := range jobs {
			if !errors.Is(j.err, errNotRenewed) {
				err = cmp.Or(err, j.err)
			}
		}
		return err
	})
}

// redraft returns a renewal's entry with a later expiry, unless renewal must stop
// for good: the holders have a newer write, or, under a contested key, the entry has
// expired. It may then have been replaced by one that has expired too, and left no trace.
func (j *job) redraft(now time.Time) ledger.Records {
	own := j.renewal.entry
	// A renewal of ours that failed half-way is newer, but is no replacement.
	replaced := j.newest.Version().Compare(own.Version()) > 0 && !j.newest.Renews(own)
	if j.err = j.cutOff; j.err == nil && (replaced || j.renewal.contested && !own.Live(now)) {
		j.err = errNotRenewed
	}
	if j.err != nil {
		return nil
	}
	return ledger.Records{{Header: own.Renew(now), Value: own.Value()}}
}
