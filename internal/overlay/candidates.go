package overlay

import (
	"time"

	"github.com/ringkad/ringkad/kbucket"
)

// Candidates returns the n members nearest to target, and then those of the n
// nearest contacts that are probably alive which are no members.
func (o *Overlay) Candidates(target *kbucket.Position, n int) []*kbucket.Contact {
	o.mu.Lock()
	defer o.mu.Unlock()
	return distinct(o.table.Closest(target, n), o.table.Seeds(target, n, time.Now()))
}
