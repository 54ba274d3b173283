package name

import (
	"testing"
	"time"

	"github.com/ringkad/ringkad/internal/kad"
)

func TestALongLivedNameIsNotRevivedOnceServersHaveDroppedIt(t *testing.T) {
	const year = 365 * 24 * time.Hour
	sent := time.Unix(1e9, 0)
	p := publication{Record: Record{Sequence: 1, Expires: sent.Add(year)}, lifetime: year}
	for away, stops := range map[time.Duration]bool{kad.RecordLife - 1: false, kad.RecordLife: true} {
		if (p.whyStop(Record{}, true, sent.Add(away)) != "") != stops || p.whyStop(Record{}, false, sent.Add(away)) != "" {
			t.Errorf("after %v, stopping should be %v, and only under a contested key", away, stops)
		}
	}
}
