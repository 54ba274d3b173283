package replica

import (
	"context"

	"github.com/ringkad/ringkad/internal/lookup"
	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

// Visit is one peer that a traced lookup asked, and what it holds.
type Visit struct {
	*lookup.Candidate
	Entries []*protocol.Entry // verified, and without their values
	Behind  bool
}

// Trace looks up a key, changing nothing, and returns every peer that it asked,
// nearest first. It goes wider than a read, to show surplus copies too.
func (r *Replicas) Trace(ctx context.Context, call protocol.Read) ([]Visit, error) {
	call.NoValues = true
	rd := r.startReading(call, r.memory.recall(call, r.Store.Now()), kbucket.K, lookup.Quick)
	if err := rd.run(ctx, never); err != nil {
		return nil, err
	}
	var visits []Visit
	for _, c := range rd.Candidates() {
		if c.State == lookup.Heard {
			continue
		}
		visit := Visit{Candidate: c, Behind: rd.behind(c)}
		if reply := rd.replies[c]; reply != nil {
			for _, e := range reply.Entries {
				if call.Covers(e) && rd.verify(e) {
					visit.Entries = append(visit.Entries, e)
				}
			}
		}
		visits = append(visits, visit)
	}
	return visits, r.Judge(ctx, r.others(rd.walk))
}
