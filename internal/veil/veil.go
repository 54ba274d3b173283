// Package veil closes a swarm to all who lack its secret. It seals every UDP packet,
// below QUIC and the datagrams, and drops whatever does not open. So a stranger gets
// no reply of any kind, and no protocol above needs a check of its own.
package veil

import (
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"net"

	pool "github.com/libp2p/go-buffer-pool"
	"golang.org/x/crypto/chacha20poly1305"
)

const (
	// Nonces of this length can be drawn at random by any number of peers.
	nonceBytes = chacha20poly1305.NonceSizeX
	// Overhead is what a packet grows by.
	Overhead = nonceBytes + chacha20poly1305.Overhead
)

// Veil seals and opens the packets of one swarm. It is safe for concurrent use.
type Veil struct{ aead cipher.AEAD }

// New returns the veil of a swarm.
func New(secret []byte, swarm string) (Veil, error) {
	key, err := hkdf.Key(sha256.New, secret, nil, "ringkad private swarm\x00"+swarm, chacha20poly1305.KeySize)
	if err != nil {
		return Veil{}, err
	}
	aead, err := chacha20poly1305.NewX(key)
	return Veil{aead}, err
}

// buffered is a socket whose buffers QUIC can enlarge.
type buffered interface {
	SetReadBuffer(bytes int) error
	SetWriteBuffer(bytes int) error
}

// Wrap returns the socket as its users are to see it.
func (v Veil) Wrap(socket net.PacketConn) net.PacketConn {
	sealed := &conn{socket, v.aead}
	if sizes, ok := socket.(buffered); ok {
		return &bufferedConn{sealed, sizes}
	}
	return sealed
}

type conn struct {
	net.PacketConn
	aead cipher.AEAD
}

type bufferedConn struct {
	*conn
	buffered
}

func (c *conn) WriteTo(packet []byte, to net.Addr) (int, error) {
	room := pool.Get(len(packet) + Overhead)
	defer pool.Put(room)
	nonce := room[:nonceBytes]
	_, _ = rand.Read(nonce) // never fails
	if _, err := c.PacketConn.WriteTo(c.aead.Seal(nonce, nonce, packet, nil), to); err != nil {
		return 0, err
	}
	return len(packet), nil
}

func (c *conn) ReadFrom(packet []byte) (int, net.Addr, error) {
	room := pool.Get(len(packet) + Overhead)
	defer pool.Put(room)
	for {
		n, from, err := c.PacketConn.ReadFrom(room)
		if err != nil {
			return 0, from, err
		} else if n < Overhead {
			continue
		}
		if opened, err := c.aead.Open(packet[:0], room[:nonceBytes], room[nonceBytes:n], nil); err == nil {
			return len(opened), from, nil
		}
	}
}
