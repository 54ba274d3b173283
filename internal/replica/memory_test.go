package replica

import (
	"strconv"
	"testing"
	"time"

	"github.com/ringkad/ringkad/internal/ledger"
	"github.com/ringkad/ringkad/protocol"
)

func TestMemoryKeepsExactlyTheLatestAddresses(t *testing.T) {
	m, now := newMemory(), time.Now()
	for i := range remembered + 1 {
		m.remember(now, ledger.Record{Header: protocol.Header{Key: strconv.Itoa(i), Sequence: 1, KeepUntil: now.Add(time.Hour)}})
	}
	if len(m.recall(protocol.Read{Key: "0"}, now)) != 0 || len(m.recall(protocol.Read{Key: "1"}, now)) != 1 {
		t.Fatal("the oldest address, and only that, should be forgotten")
	}
	if len(m.recall(protocol.Read{Key: "1"}, now.Add(time.Hour))) != 0 {
		t.Fatal("a mark outlived its entry")
	}
}
