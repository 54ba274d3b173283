package tree

import (
	"cmp"
	"context"
	"sync"

	"github.com/ringkad/ringkad/internal/task"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// Search carries a valid search to more and more of the tree, until it has its
// limit of hits. What it did not come to counts as missed.
func (t *Tree) Search(ctx context.Context, e protocol.Errand) (protocol.Tally, error) {
	var mu sync.Mutex
	var sum protocol.Tally
	w, err := newWidening(t.Servers.Position(), t.Servers.SwarmSize()), t.charge(e.Kind)
	for err == nil {
		found := len(sum.Hits)
		regions := w.next(found, e.Limit)
		if len(regions) == 0 {
			break
		}
		task.Each(regions, len(regions), func(region kbucket.Prefix) {
			tally, failure := t.send(ctx, protocol.Errand{Kind: e.Kind, Scope: region, Text: e.Text, Limit: e.Limit - found})
			mu.Lock()
			defer mu.Unlock()
			sum, err = sum.Plus(tally, e.Limit), cmp.Or(err, failure)
		})
	}
	sum.Missed += w.unsearched()
	return sum, err
}
