package protocol

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/ipfs/go-cid"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/protocol/pb"
)

const (
	// MaxKey is the longest key or subkey, in bytes.
	MaxKey = 1 << 10
	// MaxValue is the longest value, in bytes.
	MaxValue = 64 << 10

	// WriterBytes is the length of a writer's id.
	WriterBytes = 8

	entryFormat = 1
	// The largest keys that libp2p accepts, RSA of 8,192 bits, fit these.
	maxHeader    = 2*MaxKey + 2048
	maxSignature = 1024
)

// ErrForged means that an entry's signature is not its publisher's, or was
// made for another swarm.
var ErrForged = errors.New("the entry's signature does not match its publisher and swarm")

// ErrValueTooLarge means that a value is longer than MaxValue.
var ErrValueTooLarge = fmt.Errorf("the value is over the limit of %d bytes (64 KiB); share larger data as a file", MaxValue)

// Kind says what an entry's value means.
type Kind uint32

// The kinds of entry. Any other is refused.
const (
	Value     Kind = 1 // bytes
	Tombstone Kind = 2 // a deletion, with no value
	Counter   Kind = 3 // one writer's share of a count, with no value
	Reference Kind = 4 // the CID, as text, of shared content
)

// Header is what a publisher says about one version of an entry.
type Header struct {
	Kind        Kind
	Key, Subkey string
	// Writer is set for a counter's share and for its tombstone. It tells apart
	// the machines that count under one publishing key.
	Writer   string
	Count    int64
	Sequence uint64
	// Expires is when the value stops being returned. From then until KeepUntil
	// the entry acts as a tombstone, so that nothing it replaced comes back.
	Expires, KeepUntil time.Time
	// Renewed says that the publisher keeps pushing Expires back.
	Renewed bool
}

// Live reports whether h is of a value that has not expired.
func (h Header) Live(now time.Time) bool { return h.Kind != Tombstone && now.Before(h.Expires) }

// Entry is a signed header and its value. The signature covers the value
// through its hash, so an entry can prove its version without carrying the
// value. An Entry never changes.
type Entry struct {
	Header
	Publisher peer.ID

	signed, signature []byte
	publicKey         []byte
	digest            Digest
	value             []byte
	valueSize         int
	valueHash         []byte
}

// CheckKey returns an error if a key or subkey is outside the limits.
func CheckKey(key, subkey string) error {
	switch {
	case key == "":
		return errors.New("the key is empty")
	case len(key) > MaxKey:
		return fmt.Errorf("the key is %d bytes, over the limit of %d (1 KiB)", len(key), MaxKey)
	case len(subkey) > MaxKey:
		return fmt.Errorf("the subkey is %d bytes, over the limit of %d (1 KiB)", len(subkey), MaxKey)
	}
	return nil
}

// HasValue reports whether entries of kind k carry bytes.
func (k Kind) HasValue() bool { return k == Value || k == Reference }

// CheckValue returns an error if value does not suit an entry of kind k.
func (k Kind) CheckValue(value []byte) error {
	if len(value) > MaxValue {
		return ErrValueTooLarge
	}
	if k == Reference {
		if _, err := cid.Decode(string(value)); err != nil {
			return fmt.Errorf("a reference must be a CID: %w", err)
		}
	}
	return nil
}

// Sign returns the entry with the given header and value, published by key.
func Sign(swarm Swarm, key crypto.PrivKey, h Header, value []byte) (*Entry, error) {
	publicKey, err := crypto.MarshalPublicKey(key.GetPublic())
	if err != nil {
		return nil, err
	}
	valueHash := sha256.Sum256(value)
	signed := marshal(&pb.Header{
		Format: entryFormat, Kind: uint32(h.Kind), Key: []byte(h.Key), Subkey: []byte(h.Subkey),
		PublicKey: publicKey, Sequence: h.Sequence, Expires: h.Expires.UnixNano(), KeepUntil: h.KeepUntil.UnixNano(),
		Writer: []byte(h.Writer), Count: h.Count, Renewed: h.Renewed, ValueSize: uint32(len(value)), ValueHash: valueHash[:],
	})
	signature, err := key.Sign(signingInput(swarm, signed))
	if err != nil {
		return nil, err
	}
	// The copy keeps the entry safe from a caller that reuses its buffer.
	return decodeEntry(&pb.Entry{Header: signed, Signature: signature, Value: append([]byte(nil), value...)})
}

// signingInput separates entries from all else that a libp2p key signs, and
// each swarm from the others. A swarm's name holds no zero byte.
func signingInput(swarm Swarm, signed []byte) []byte {
	return append([]byte("ringkad entry\x00"+swarm+"\x00"), signed...)
}

// Verify checks the signature. Decoding does not, since it costs a hundred
// times as much and most entries that arrive are already known.
func (e *Entry) Verify(swarm Swarm) error {
	key, err := crypto.UnmarshalPublicKey(e.publicKey)
	if err != nil {
		return ErrForged
	}
	if ok, err := key.Verify(signingInput(swarm, e.signed), e.signature); err != nil || !ok {
		return ErrForged
	}
	return nil
}

// Address returns the entry's place.
func (e *Entry) Address() Address { return e.Slot().Under(e.Key) }

// Slot returns the entry's place under its key.
func (e *Entry) Slot() Slot { return Slot{e.Subkey, e.Publisher, e.Writer} }

// Version returns the entry's rank among those of its address. A nil entry
// has the zero Version.
func (e *Entry) Version() Version {
	if e == nil {
		return Version{}
	}
	return Version{e.Sequence, e.Expires.UnixNano(), e.digest}
}

// Live reports whether e is a value that has not expired. A nil entry is not.
func (e *Entry) Live(now time.Time) bool {
	return e != nil && e.Header.Live(now)
}

// Renews reports whether e and other are the same write, but for their expiry.
func (e *Entry) Renews(other *Entry) bool {
	return e.Renewed && e.Sequence == other.Sequence && e.Kind == other.Kind && bytes.Equal(e.valueHash, other.valueHash)
}

// Value returns the value, which the caller must not change. It is only
// meaningful if the entry is Whole.
func (e *Entry) Value() []byte { return e.value }

// Whole reports whether the entry carries its value.
func (e *Entry) Whole() bool { return len(e.value) == e.valueSize }

// ValueSize returns the length of the value, whether or not e carries it.
func (e *Entry) ValueSize() int { return e.valueSize }

// WithoutValue returns the entry's signed header alone.
func (e *Entry) WithoutValue() *Entry {
	header := *e
	header.value = nil
	return &header
}

// Size is about how many bytes e takes on the wire.
func (e *Entry) Size() int { return len(e.signed) + len(e.signature) + len(e.value) + 16 }

// Marshal encodes e for keeping.
func (e *Entry) Marshal() []byte { return marshal(e.wire()) }

// UnmarshalEntry undoes Marshal. The entry shares no memory with b.
func UnmarshalEntry(b []byte) (*Entry, error) {
	var wire pb.Entry
	if err := unmarshal(b, &wire); err != nil {
		return nil, err
	}
	return decodeEntry(&wire)
}

func (e *Entry) wire() *pb.Entry {
	return &pb.Entry{Header: e.signed, Signature: e.signature, Value: e.value}
}

func decodeEntry(wire *pb.Entry) (*Entry, error) {
	if len(wire.GetHeader()) > maxHeader || len(wire.GetSignature()) > maxSignature {
		return nil, malformed("an entry's header or signature is too long")
	}
	var h pb.Header
	if err := unmarshal(wire.GetHeader(), &h); err != nil {
		return nil, err
	}
	e := &Entry{
		Header: Header{
			Kind: Kind(h.GetKind()), Key: string(h.GetKey()), Subkey: string(h.GetSubkey()), Sequence: h.GetSequence(),
			Expires: time.Unix(0, h.GetExpires()), KeepUntil: time.Unix(0, h.GetKeepUntil()), Renewed: h.GetRenewed(),
			Writer: string(h.GetWriter()), Count: h.GetCount(),
		},
		signed: wire.GetHeader(), signature: wire.GetSignature(), digest: sha256.Sum256(wire.GetHeader()),
		value: wire.GetValue(), valueSize: int(h.GetValueSize()), valueHash: h.GetValueHash(), publicKey: h.GetPublicKey(),
	}
	err := e.check(&h)
	if err == nil {
		e.Publisher, err = publisherOf(e.publicKey)
	}
	if err != nil {
		return nil, malformed("%v", err)
	}
	return e, nil
}

// publisherOf returns the id of an encoded key. That of an Ed25519 key is the same
// bytes behind two more, which spares most entries two trips through protobuf.
func publisherOf(encoded []byte) (peer.ID, error) {
	id := peer.ID(ed25519ID[:2] + string(encoded))
	if _, ok := KeyOf(id); ok {
		return id, nil
	}
	key, err := crypto.UnmarshalPublicKey(encoded)
	if err != nil {
		return "", err
	}
	return peer.IDFromPublicKey(key)
}

func (e *Entry) check(h *pb.Header) error {
	switch {
	case h.GetFormat() != entryFormat:
		return fmt.Errorf("entry format %d is unknown", h.GetFormat())
	case e.Kind < Value || e.Kind > Reference:
		return fmt.Errorf("entry kind %d is unknown", e.Kind)
	case e.Writer != "" && (len(e.Writer) != WriterBytes || e.Kind.HasValue()) || e.Writer == "" && e.Kind == Counter:
		return errors.New("a counter's share needs a writer, and a value has none")
	case e.Count != 0 && e.Kind != Counter:
		return errors.New("this kind of entry has no count")
	case h.GetValueSize() > MaxValue || !e.Kind.HasValue() && e.valueSize > 0:
		return fmt.Errorf("a value of %d bytes is too long for its kind", h.GetValueSize())
	case e.Sequence == 0 || h.GetExpires() <= 0 || e.KeepUntil.Before(e.Expires):
		return errors.New("an entry needs a sequence and an expiry, and must be kept until then")
	}
	if len(e.value) > 0 || e.valueSize == 0 {
		if sum := sha256.Sum256(e.value); !e.Whole() || !bytes.Equal(sum[:], e.valueHash) {
			return errors.New("the value does not match its signed hash")
		}
		if err := e.Kind.CheckValue(e.value); err != nil {
			return err
		}
	}
	return CheckKey(e.Key, e.Subkey)
}
