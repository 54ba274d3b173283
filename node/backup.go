package node

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/libp2p/go-libp2p/core/crypto"

	"github.com/ringkad/ringkad/internal/member"
	"github.com/ringkad/ringkad/internal/replica"
	"github.com/ringkad/ringkad/storage"
)

// Backup writes the node's identity, its contacts and its store as of one moment,
// while the node goes on working. The backup holds private keys.
func (n *Node) Backup(w io.Writer) error {
	key, err := crypto.MarshalPrivateKey(n.identity())
	files := map[string][]byte{IdentityFile: key}
	if err == nil && n.dataDir != "" {
		files[member.StateFile], err = os.ReadFile(filepath.Join(n.dataDir, member.StateFile))
	}
	if err != nil {
		return err
	}
	return n.store.Backup(w, files)
}

// Restore makes a data folder from a backup, or leaves nothing. It returns
// storage.ErrBadBackup, ErrNotEmpty or ErrLocked if those are the cause.
//
// The node may have gone on after the backup, so the restored one counts in shares
// of its own, and stops renewing an entry that has expired.
func Restore(ctx context.Context, dataDir string, backup io.Reader) error {
	if dataDir == "" {
		return invalid(errors.New("a restore needs a data folder"))
	}
	return storage.Restoration{Dir: dataDir, Files: []string{IdentityFile, member.StateFile}, Amend: replica.MarkRestored}.Run(ctx, backup)
}

// Restored reports whether the node's data came from a backup. Its own key may then
// have signed what it does not remember.
func (n *Node) Restored() (bool, error) { return n.entries.Restored() }
