package transport

import (
	"sync"
	"sync/atomic"
	"time"
)

// meterMarks, one every reapEvery, span the last minute.
const meterMarks = 4

// meter counts the requests that are served, without reading the clock for each.
type meter struct {
	served atomic.Int64

	mu    sync.Mutex
	marks []meterMark // oldest first
}

type meterMark struct {
	at     time.Time
	served int64
}

func (m *meter) mark(now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.marks = append(m.marks[max(0, len(m.marks)+1-meterMarks):], meterMark{now, m.served.Load()})
}

// rate needs a mark.
func (m *meter) rate(now time.Time) float64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return float64(m.served.Load()-m.marks[0].served) / max(now.Sub(m.marks[0].at), time.Second).Seconds()
}

func (m *meter) counted(handle Handler) Handler {
	return func(from Remote, body []byte) (Message, error) {
		m.served.Add(1)
		return handle(from, body)
	}
}

// RequestRate returns how many requests of any service were served per second,
// over about the last minute.
func (n *Network) RequestRate() float64 { return n.meter.rate(time.Now()) }
