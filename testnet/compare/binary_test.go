package compare

import (
	"os/exec"
	"path/filepath"
	"testing"
)

func buildPeer(t *testing.T) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "peer")
	must(t, exec.CommandContext(t.Context(), "go", "build", "-C", "../..", "-o", binary, "./cmd/peer").Run())
	return binary
}
