package storage

import (
	"encoding/binary"
	"fmt"

	"github.com/ringkad/ringkad/internal/fair"
	"github.com/ringkad/ringkad/kbucket"
)

// Copies never take the last 1/writersReserve of a store, since whoever passes one
// on may lie about its subnet.
const writersReserve = 8

// The quotas that a flood can reach while the store has room for others.
var (
	ErrPublisherQuota = fmt.Errorf("%w for one publisher", ErrQuota)
	ErrSubnetQuota    = fmt.Errorf("%w for the writer's subnet", ErrQuota)
)

// Source is where a row came from, and so whose share of the store it takes. The
// zero value is local, and has no share to keep within.
type Source struct {
	Subnet kbucket.Subnet
	// Copied says that repair brought it. Such rows have a share of their own, so
	// that nobody's claim about a subnet can keep that subnet from writing.
	Copied bool
}

const sourceBytes = 5

func (s Source) local() bool { return s.Subnet == kbucket.NoSubnet }

func (s Source) append(b []byte) []byte {
	if b = binary.BigEndian.AppendUint32(b, uint32(s.Subnet)); s.Copied {
		return append(b, 1)
	}
	return append(b, 0)
}

func decodeSource(b []byte) Source {
	return Source{kbucket.Subnet(binary.BigEndian.Uint32(b)), b[sourceBytes-1] == 1}
}

func (s Source) counterKey() string { return string(s.append([]byte(sourceSpace))) }

// Access is a store's records as one subnet writes and reads them. A Store's own
// is local.
type Access struct {
	store  *Store
	subnet kbucket.Subnet
}

// From returns the access of a subnet.
func (s *Store) From(subnet kbucket.Subnet) Access { return Access{s, subnet} }

// admitSource decides on n more bytes from a source, in a store that can hold capacity.
func (b *batch) admitSource(s Source, n, capacity int64) error {
	if s.local() {
		return nil
	}
	total, held := b.counter(totalKey).value, b.counter(s.counterKey()).value
	if s.Copied && capacity-total-n < capacity/writersReserve || !fair.Admits(capacity, total, held, n) {
		return fmt.Errorf("%w: the holder has %s left, and keeps that for subnets that have stored less than its %s", ErrSubnetQuota, size(capacity-total), size(held))
	}
	return nil
}
