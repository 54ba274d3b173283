package node

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/moby/sys/atomicwriter"

	"github.com/ringkad/ringkad/storage"
)

// IdentityFile is the name of the node's key in its data folder.
const IdentityFile = "identity.key"

// maxKeyFile is above the largest RSA key that libp2p accepts.
const maxKeyFile = 16 << 10

// ReadKey reads a private key in libp2p's protobuf form, which is that of
// IdentityFile and of "ipfs key export".
func ReadKey(path string) (crypto.PrivKey, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	encoded, err := io.ReadAll(io.LimitReader(file, maxKeyFile))
	if err != nil {
		return nil, err
	}
	key, err := crypto.UnmarshalPrivateKey(encoded)
	if err == nil {
		// An Ed25519 file holds both halves, and any bytes pass for either.
		signature, _ := key.Sign(encoded)
		if ok, _ := key.GetPublic().Verify(encoded, signature); ok {
			return key, nil
		}
	}
	return nil, fmt.Errorf("%s does not hold a libp2p private key", path)
}

// NewKey makes an Ed25519 key and writes it, for its owner only, to a file that
// must not exist.
func NewKey(path string) (crypto.PrivKey, error) {
	key, _, err := crypto.GenerateEd25519Key(nil)
	if err != nil {
		return nil, err
	}
	encoded, err := crypto.MarshalPrivateKey(key)
	if err != nil {
		return nil, err
	}
	return key, writeSecret(path, encoded)
}

func writeSecret(path string, content []byte) error {
	if _, err := os.Lstat(path); err == nil {
		return &fs.PathError{Op: "create", Path: path, Err: fs.ErrExist}
	}
	return atomicwriter.WriteFile(path, content, 0o600)
}

// PublisherKey returns the key under which the node writes, unless a call names another.
func (n *Node) PublisherKey() crypto.PrivKey { return cmp.Or(n.publisher, n.identity()) }

func (n *Node) identity() crypto.PrivKey { return n.host.Peerstore().PrivKey(n.ID()) }

// identity never replaces a key that was in use: its entries could no longer
// be changed or deleted.
func identity(path string, used bool) (crypto.PrivKey, error) {
	key, err := ReadKey(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && !used:
		return NewKey(path)
	case err != nil && !errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("%w: %w; restore that file, or start afresh in another folder", storage.ErrDamaged, err)
	}
	return key, err
}
