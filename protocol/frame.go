// Package protocol is ringkad's wire format: frames, the standard libp2p
// Kademlia messages, ringkad's own messages, and signed entries. It works on
// bytes alone, and checks every limit as it decodes.
package protocol

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

const (
	// MaxRequest bounds a request frame on either protocol: a full value, with
	// its keys and proof.
	MaxRequest = 128 << 10
	// MaxKadReply is what go-libp2p-kad-dht may send: it lists providers until
	// the frame is full.
	MaxKadReply = 4 << 20
	// PageBytes is when a page of a ringkad reply is full.
	PageBytes = 256 << 10
	// MaxReply fits a page, the entry that overflowed it, and the closest peers.
	MaxReply = 512 << 10

	// A repeated field costs about 100 bytes of memory for as little as 2 on
	// the wire. Honest ones take more than minFieldBytes.
	minFieldBytes = 32
	freeFields    = 128
)

// ErrMalformed is the cause of every decoding error.
var ErrMalformed = errors.New("malformed message")

func malformed(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrMalformed, fmt.Sprintf(format, args...))
}

// ReadFrame reads one length-prefixed frame of at most limit bytes. It returns
// io.EOF only at a clean end. Memory grows with the bytes that arrive, not
// with the length that is claimed.
func ReadFrame(r *bufio.Reader, limit int) ([]byte, error) {
	size, err := ReadSize(r, limit)
	if err != nil {
		return nil, err
	}
	return ReadBody(r, size)
}

// ReadSize is the first half of ReadFrame.
func ReadSize(r *bufio.Reader, limit int) (int, error) {
	size, err := binary.ReadUvarint(r)
	if err == nil && size > uint64(limit) {
		return 0, malformed("a frame of %d bytes is over the limit of %d", size, limit)
	}
	return int(size), err
}

// ReadBody is the second.
func ReadBody(r *bufio.Reader, size int) (frame []byte, err error) {
	if size <= MaxRequest {
		frame = make([]byte, size)
		_, err = io.ReadFull(r, frame)
	} else {
		var grown bytes.Buffer
		_, err = io.CopyN(&grown, r, int64(size))
		frame = grown.Bytes()
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return frame, err
}

// CutFrame returns the body of the first frame in b, and what follows it.
func CutFrame(b []byte) (body, rest []byte, err error) {
	body, n := protowire.ConsumeBytes(b)
	if n < 0 {
		return nil, nil, malformed("%v", protowire.ParseError(n))
	}
	return body, b[n:], nil
}

// frame encodes m behind its length.
func frame(m proto.Message) []byte {
	size := proto.Size(m)
	b := binary.AppendUvarint(make([]byte, 0, size+binary.MaxVarintLen32), uint64(size))
	b, err := proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(b, m)
	if err != nil {
		panic(err) // only a string that is not UTF-8 fails, and we send none
	}
	return b
}

// unmarshal decodes b, unless it is made of so many tiny fields that decoding
// would multiply its size.
func unmarshal(b []byte, m proto.Message) error {
	allowed := freeFields + len(b)/minFieldBytes
	for rest := b; len(rest) > 2*allowed; allowed-- { // a field takes two bytes or more
		_, _, n := protowire.ConsumeField(rest)
		if n < 0 {
			return malformed("%v", protowire.ParseError(n))
		}
		if allowed == 0 {
			return malformed("too many fields for %d bytes", len(b))
		}
		rest = rest[n:]
	}
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(b, m); err != nil {
		return malformed("%v", err)
	}
	return nil
}

// marshal encodes m with no length in front.
func marshal(m proto.Message) []byte {
	b := frame(m)
	_, n := binary.Uvarint(b)
	return b[n:]
}
