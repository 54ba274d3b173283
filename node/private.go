package node

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/libp2p/go-libp2p/core/pnet"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ringkad/ringkad/internal/member"
	"github.com/ringkad/ringkad/storage"
)

const (
	swarmKeyBytes  = 32
	swarmKeyHeader = "/key/swarm/psk/1.0.0/\n/base16/\n"
)

// SwarmKey is the secret of a private swarm. It never prints.
type SwarmKey struct{ secret func() []byte }

// NewSwarmKey makes a secret and writes it, for its owner only, to a file that must
// not exist.
func NewSwarmKey(path string) (*SwarmKey, error) {
	secret := make([]byte, swarmKeyBytes)
	_, _ = rand.Read(secret) // never fails
	return &SwarmKey{func() []byte { return secret }}, writeSecret(path, fmt.Appendf(nil, "%s%x\n", swarmKeyHeader, secret))
}

// ReadSwarmKey reads a file that NewSwarmKey wrote. Its form is that of libp2p's swarm.key.
func ReadSwarmKey(path string) (*SwarmKey, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(transform.NewReader(io.LimitReader(file, maxKeyFile), unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, err
	}
	// It is often pasted, with white space of any kind. The library's errors would quote it.
	words := strings.Fields(string(text))
	secret, err := pnet.DecodeV1PSK(strings.NewReader(strings.Join(words, "\n")))
	if err != nil || len(words) != 3 || len(words[2]) > 2*swarmKeyBytes {
		return nil, fmt.Errorf("%s does not hold a swarm key, which is the lines /key/swarm/psk/1.0.0/ and /base16/, and one of 64 hexadecimal digits", path)
	}
	return &SwarmKey{func() []byte { return secret }}, nil
}

// A private swarm's folder is marked in its store and in its state, since either
// may be moved aside.
const privacyNotebook, privacyNote = "swarm", "private"

// checkPrivacy refuses to open the folder of a private swarm to all.
func checkPrivacy(store *storage.Store, state *member.State, key *SwarmKey) error {
	mark, err := store.Notebook(privacyNotebook).Get(privacyNote)
	if err == nil && key == nil && (mark != nil || state.Private) {
		return invalid(errors.New("the data folder belongs to a private swarm, and would serve its data to anyone: give the swarm key, or use another folder"))
	}
	return err
}

// markPrivacy comes last before the node joins, so that a start which fails changes nothing.
func markPrivacy(store *storage.Store, state *member.State, key *SwarmKey) error {
	if state.Private = key != nil; key == nil {
		return nil
	}
	return store.Notebook(privacyNotebook).Put(privacyNote, []byte{1})
}
