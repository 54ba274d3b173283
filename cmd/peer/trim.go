package main

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/ringkad/ringkad/internal/task"
)

const (
	joinGCPercent = 25

	trimEvery = time.Second
	// A process that allocates less than quietBytes between two looks is idle.
	quietBytes = 256 << 10
	// trimAfter is how much garbage is worth a collection.
	trimAfter = 1 << 20
)

// trimWhenIdle hands memory back to the system after each burst of work, until
// ctx ends. Go by itself keeps twice the live heap, and badger's memtable, which
// is mostly untouched, counts as live.
func trimWhenIdle(ctx context.Context) {
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var atLastLook, atLastTrim uint64
	for task.Sleep(ctx, trimEvery) {
		metrics.Read(allocated)
		now := allocated[0].Value.Uint64()
		if now-atLastLook < quietBytes && now-atLastTrim > trimAfter {
			runtime.GC() // pools take two collections to empty
			debug.FreeOSMemory()
			atLastTrim = now
		}
		atLastLook = now
	}
}
