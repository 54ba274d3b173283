package protocol

import (
	"encoding/binary"

	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol/pb"
)

// MaxPolled is how many keys one Poll may name.
const MaxPolled = 1024

// Poll asks for the entries that were stored under some keys since Cursor, which
// is from the last reply. The reply waits a few seconds for one.
type Poll struct {
	Keys   []KeyTag
	Cursor uint64
}

// KeyTag is the leading bits of a key's position.
type KeyTag uint64

// TagOf returns the tag of the key at p.
func TagOf(p *kbucket.Position) KeyTag { return KeyTag(binary.BigEndian.Uint64(p[:])) }

func (p Poll) encode(into *pb.Request, _ Scope) {
	into.Call = &pb.Request_Poll{Poll: &pb.Poll{Keys: encodeEach(p.Keys, func(k KeyTag) uint64 { return uint64(k) }), Cursor: p.Cursor}}
}

func decodePoll(wire *pb.Poll) (Call, error) {
	if len(wire.GetKeys()) > MaxPolled {
		return nil, malformed("a poll of more than %d keys", MaxPolled)
	}
	return Poll{encodeEach(wire.GetKeys(), func(k uint64) KeyTag { return KeyTag(k) }), wire.GetCursor()}, nil
}
