package node

import (
	"fmt"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"
)

// Option adjusts Publish, Lookup, Delete and their kin. One that makes no sense
// for a call is an error.
type Option func(*options)

type options struct {
	subkey, id string
	ttl        *time.Duration
	by         peer.ID
	signer     crypto.PrivKey
	reference  bool
}

// Subkey addresses one of many entries under a key. They share its holders.
func Subkey(subkey string) Option { return func(o *options) { o.subkey = subkey } }

// TTL makes a published entry expire after d. Without it the node renews the
// entry while it runs, and the entry lives 7 days beyond. After an Add, the node's
// whole share expires then.
func TTL(d time.Duration) Option { return func(o *options) { o.ttl = &d } }

// By reads only the given publisher's entry.
func By(publisher peer.ID) Option { return func(o *options) { o.by = publisher } }

// As writes under a key that several nodes may share. To renew the entry, the
// node keeps the key in its data folder.
func As(key crypto.PrivKey) Option { return func(o *options) { o.signer = key } }

// Reference marks a published value as the CID, in text, of shared content.
func Reference() Option { return func(o *options) { o.reference = true } }

// ID makes an Add count once, however often this node is asked for it in 30 days.
// It is up to 256 bytes, and counts for one key, subkey and publisher.
func ID(id string) Option { return func(o *options) { o.id = id } }

func apply(opts []Option) (o options) {
	for _, opt := range opts {
		opt(&o)
	}
	return o
}

// only returns an error if an option is set that a call does not take.
func (o options) only(call string, taken ...string) error {
	for _, option := range [...]struct {
		name string
		set  bool
	}{{"Subkey", o.subkey != ""}, {"TTL", o.ttl != nil}, {"By", o.by != ""}, {"As", o.signer != nil}, {"Reference", o.reference}, {"ID", o.id != ""}} {
		if option.set && !slices.Contains(taken, option.name) {
			return invalid(fmt.Errorf("%s takes no option %s", call, option.name))
		}
	}
	return nil
}
