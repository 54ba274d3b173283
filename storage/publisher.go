package storage

import (
	"strings"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/protocol"
)

// Under a key, entries lie in order of subkey, so others could bury one publisher's
// among millions. An index lists those with a subkey by publisher.

// indexPrefix is where the index lists a publisher's entries under an address's key.
func indexPrefix(under protocol.Address, publisher peer.ID) string {
	return indexSpace + string(under.OfKey().By(publisher))
}

// indexKey keeps the order of addresses. It ends with the address's own rest.
func indexKey(address protocol.Address, publisher peer.ID) string {
	return indexPrefix(address, publisher) + string(address[len(address.OfKey()):])
}

// indexed returns the index's key for a row, if it has one.
func indexed(key string, r row) (string, bool) {
	if address, ok := strings.CutPrefix(key, entrySpace); ok && protocol.Address(address).HasSubkey() {
		return indexKey(protocol.Address(address), r.owner), true
	}
	return "", false
}

// EntriesBy is Entries for one publisher, in an interval whose prefix is that of a
// key. What others have written there costs it nothing.
func (s *Store) EntriesBy(publisher peer.ID, in protocol.Interval, visit func(*protocol.Entry) bool) error {
	now, rows, key := s.Now(), entryRows(visit), in.Prefix.OfKey()
	plain, listed := in, protocol.Interval{Prefix: protocol.Address(indexPrefix(key, publisher)), Reverse: in.Reverse}
	plain.Prefix = key.WithoutSubkey().By(publisher)
	if in.From > key {
		listed.From = protocol.Address(indexKey(in.From, publisher))
	}
	if in.To != "" {
		listed.To = protocol.Address(indexKey(max(in.To, key), publisher))
	}
	return s.view(func(v snapshot) error {
		var stopped bool
		note := func(key string, r row) error {
			err := rows(key, r)
			stopped = err != nil
			return err
		}
		first := func() error { return scanInterval(v, entrySpace, plain, keptRows(now, note)) }
		second := func() error {
			return scanInterval(v, "", listed, func(item string, _ []byte) error {
				row := entrySpace + string(key) + item[len(listed.Prefix):]
				return v.get(row, func(value []byte) error { return keptRows(now, note)(row, value) })
			})
		}
		if in.Reverse {
			first, second = second, first
		}
		if err := first(); err != nil || stopped {
			return err
		}
		return second()
	})
}
