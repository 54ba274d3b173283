package storage

import (
	"cmp"
	"encoding/binary"
	"time"

	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// cellBytes is how deep fingerprints are kept ready: one for each value of a
// position's first byte, and of its first two. That of a longer prefix is
// summed from its entries.
const cellBytes = 2

// Arrival is a whole, verified entry, and where it came from.
type Arrival struct {
	*protocol.Entry
	Source Source
}

// PutEntries is PutEach for local entries. It returns the first refusal.
func (s *Store) PutEntries(entries ...*protocol.Entry) error {
	arrivals := make([]Arrival, len(entries))
	for i, e := range entries {
		arrivals[i].Entry = e
	}
	return cmp.Or(s.PutEach(arrivals)...)
}

// PutEach stores each entry unless the same version or a newer one is held, and
// returns an outcome for each.
func (s *Store) PutEach(entries []Arrival) []error {
	changes := make([]func(*batch) error, len(entries))
	for i, e := range entries {
		key := entrySpace + string(e.Address())
		r := row{dropAt: e.KeepUntil.UnixNano(), owner: e.Publisher, source: e.Source, payload: encodeEntry(e.Entry)}
		changes[i] = func(b *batch) error {
			return b.put(key, r, func(held row) bool {
				version, err := held.version()
				return err == nil && version.Compare(e.Version()) >= 0
			})
		}
	}
	return s.commitEach(changes)
}

// Observe has stored told the address of each new version, once it can be read.
// It runs on the writer, so it must not block. There is one observer.
func (s *Store) Observe(stored func([]protocol.Address)) { s.observer.Store(&stored) }

// DropEntries removes this store's copies of exactly the given versions.
func (s *Store) DropEntries(stamps ...protocol.Stamp) error {
	changes := make([]func(*batch) error, len(stamps))
	for i, stamp := range stamps {
		changes[i] = func(b *batch) error {
			key := entrySpace + string(stamp.Address)
			held, _ := b.held(key)
			if version, err := held.version(); err == nil && version == stamp.Version {
				b.remove(key)
			}
			return nil
		}
	}
	return s.commit(changes...)
}

// Generation rises whenever the entries have changed.
func (s *Store) Generation() uint64 { return s.changes.Load() }

// Entry returns the entry at an address, or nil. Like every read of entries it
// includes tombstones, and expired values that still act as one.
func (s *Store) Entry(address protocol.Address) (e *protocol.Entry, err error) {
	err = s.view(func(v snapshot) error {
		return getRow(v, entrySpace+string(address), s.Now(), func(r row) (err error) {
			e, err = r.entry()
			return err
		})
	})
	return e, err
}

// Entries visits the entries in an interval, in its order, until visit returns false.
func (s *Store) Entries(in protocol.Interval, visit func(*protocol.Entry) bool) error {
	return s.view(func(v snapshot) error { return scanInterval(v, entrySpace, in, keptRows(s.Now(), entryRows(visit))) })
}

func entryRows(visit func(*protocol.Entry) bool) func(string, row) error {
	return func(_ string, r row) error {
		e, err := r.entry()
		if err == nil && !visit(e) {
			return errStop
		}
		return err
	}
}

func scanInterval(v snapshot, space string, in protocol.Interval, visit func(key string, value []byte) error) error {
	prefix, from := space+string(in.Prefix), space+string(in.From)
	within := func(key string, value []byte) error {
		if key < from || in.To != "" && key[len(space):] >= string(in.To) {
			return errStop
		}
		return visit(key, value)
	}
	if !in.Reverse {
		return v.scan(prefix, from, within)
	} else if in.To == "" {
		return v.scanBack(prefix, pastAll(prefix), within)
	}
	return v.scanBack(prefix, min(space+string(in.To), pastAll(prefix)), within)
}

// Versions returns the version held at each address: the zero Version for none.
func (s *Store) Versions(addresses ...protocol.Address) ([]protocol.Version, error) {
	versions := make([]protocol.Version, len(addresses))
	return versions, s.view(func(v snapshot) error {
		for i, address := range addresses {
			if err := getRow(v, entrySpace+string(address), s.Now(), func(r row) (err error) {
				versions[i], err = r.version()
				return err
			}); err != nil {
				return err
			}
		}
		return nil
	})
}

// Stamps visits, in order, the versions in a range that sort behind cursor,
// until visit returns false.
func (s *Store) Stamps(in kbucket.Prefix, cursor protocol.Address, visit func(protocol.Stamp) bool) error {
	return s.view(func(v snapshot) error { return scanStamps(v, in, cursor, s.Now(), visit) })
}

func scanStamps(v snapshot, in kbucket.Prefix, cursor protocol.Address, now time.Time, visit func(protocol.Stamp) bool) error {
	first := in.First()
	from := max(entrySpace+string(first[:]), after(entrySpace+string(cursor)))
	return scanRows(v, entrySpace+string(first[:in.Len()/8]), from, now, func(key string, r row) error {
		address := protocol.Address(key[len(entrySpace):])
		version, err := r.version()
		if err == nil && (!in.Contains(address.Position()) || !visit(protocol.Stamp{Address: address, Version: version, Origin: r.source.Subnet})) {
			return errStop
		}
		return err
	})
}

// Fingerprints returns the fingerprint of each range, all as of one moment.
// Up to 16 bits the cost does not depend on how many entries there are.
func (s *Store) Fingerprints(ranges ...kbucket.Prefix) ([]protocol.Fingerprint, error) {
	sums := make([]protocol.Fingerprint, len(ranges))
	return sums, s.view(func(v snapshot) (err error) {
		for i := 0; i < len(ranges) && err == nil; i++ {
			sums[i], err = fingerprint(v, ranges[i], s.Now())
		}
		return err
	})
}

// Scanned reports whether the fingerprint of a range takes a scan of its entries.
func Scanned(in kbucket.Prefix) bool { return in.Len() > 8*cellBytes }

func fingerprint(v snapshot, in kbucket.Prefix, now time.Time) (sum protocol.Fingerprint, err error) {
	if Scanned(in) {
		err = scanStamps(v, in, "", now, func(s protocol.Stamp) bool {
			sum = sum.Plus(s.Version.Digest.Fingerprint())
			return true
		})
		return sum, err
	}
	first, length := in.First(), max(1, (in.Len()+7)/8)
	from := cellKey(string(first[:length]))
	err = v.scan(from[:len(from)-1], from, func(key string, value []byte) error {
		if !in.Contains(protocol.Address(key[len(key)-length:]).Position()) {
			return errStop
		}
		cell, err := decodeCell(value)
		sum = sum.Plus(cell)
		return err
	})
	return sum, err
}

func cellKey(leading string) string {
	return cellSpace + string([]byte{byte(len(leading))}) + leading
}

func encodeCell(f protocol.Fingerprint) []byte {
	return append(binary.BigEndian.AppendUint64(nil, f.Count), f.Sum[:]...)
}

func decodeCell(b []byte) (protocol.Fingerprint, error) {
	if len(b) != 8+len(protocol.Digest{}) {
		return protocol.Fingerprint{}, errShortRow
	}
	return protocol.Fingerprint{Count: binary.BigEndian.Uint64(b), Sum: protocol.Digest(b[8:])}, nil
}
