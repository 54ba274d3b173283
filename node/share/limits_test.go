package share_test

import (
	"strings"
	"testing"

	"github.com/ringkad/ringkad/node"
	"github.com/ringkad/ringkad/node/share"
	"github.com/ringkad/ringkad/testnet"
)

// TestHostileContentIsRefusedAndWritesNothing fetches what is just past the first two.
func TestDeepestFolderLongestNameAndLeastRate(t *testing.T) {
	simulate(t, testnet.Config{Peers: 2}, func(w *world) {
		w.write("deepest", tree{strings.Repeat("d/", 127) + strings.Repeat("n", 255): "v"})
		root := w.share(0, "deepest")
		_, err := w.tryFetch(1, root, "slow", share.FetchOptions{Rate: 32<<10 - 1})
		w.is(err, node.ErrInvalid, "32 KiB")
		w.fetch(1, root, "copy", share.FetchOptions{Rate: 32 << 10})
		w.same("deepest", "copy")

		w.write("deeper", tree{strings.Repeat("d/", 128) + "n": "v"})
		_, err = w.on(0).Share(w.t.Context(), w.path("deeper"), share.Options{})
		w.is(err, nil, "more than 128 folders deep")
	})
}
