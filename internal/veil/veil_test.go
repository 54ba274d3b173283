package veil

import (
	"bytes"
	"io"
	"net"
	"slices"
	"testing"
)

// wire is a socket that reads what was written to it.
type wire struct {
	net.PacketConn
	packets [][]byte
}

func (w *wire) WriteTo(b []byte, _ net.Addr) (int, error) {
	w.packets = append(w.packets, slices.Clone(b))
	return len(b), nil
}

func (w *wire) ReadFrom(b []byte) (int, net.Addr, error) {
	if len(w.packets) == 0 {
		return 0, nil, io.EOF
	}
	n := copy(b, w.packets[0])
	w.packets = w.packets[1:]
	return n, nil, nil
}

func TestOnlyWholePacketsOfTheSwarmOpen(t *testing.T) {
	w, text := &wire{}, []byte("a packet")
	socket := func(secret, swarm string) net.PacketConn {
		v, err := New([]byte(secret), swarm)
		if err != nil {
			t.Fatal(err)
		}
		return v.Wrap(w)
	}
	for _, from := range []net.PacketConn{socket("ours", "a"), socket("ours", "a"), socket("theirs", "a"), socket("ours", "b"), w} {
		_, _ = from.WriteTo(text, nil)
	}
	sealed := w.packets[0]
	if len(sealed) != len(text)+Overhead || bytes.Contains(sealed, text) || bytes.Equal(sealed, w.packets[1]) {
		t.Fatalf("it is sealed as %x and %x", sealed, w.packets[1])
	}
	for i := range sealed {
		flipped := slices.Clone(sealed)
		flipped[i] ^= 1
		w.packets = append(w.packets, sealed[:i], flipped)
	}
	reader, got := socket("ours", "a"), make([]byte, len(text))
	for i := range 3 {
		if n, _, err := reader.ReadFrom(got); (i < 2) != (err == nil && bytes.Equal(got[:n], text)) {
			t.Fatalf("read %d gives %q, %v", i, got[:n], err)
		}
	}
}
