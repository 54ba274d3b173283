package scenario

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/ringkad/ringkad/testnet/history"
)

const (
	// maxInFlight bounds a load's operations. One that finds no room fails, since
	// waiting for room would hide the very delays that a run is to show.
	maxInFlight = 1024
	// opTimeout is that of the HTTP API, so that both worlds wait alike.
	opTimeout = time.Minute
	// serialBytes start each value, and make it unlike any other.
	serialBytes = 8
)

var (
	errBacklog = fmt.Errorf("not sent: %d operations are waiting", maxInFlight)
	errNoPeer  = errors.New("not sent: none of its peers is running")
)

// request draws the load's next operation.
func (l Load) request(random *rand.Rand, serial uint64) request {
	r := request{verb: history.Get, key: l.Key}
	if l.Keys > 1 {
		r.key += "/" + strconv.Itoa(random.IntN(l.Keys))
	}
	switch draw := random.Float64() * (l.Put + l.Del + l.Get); {
	case draw < l.Put:
		var seed [32]byte
		binary.BigEndian.PutUint64(seed[:], serial)
		r.verb, r.ttl, r.value = history.Put, l.TTL, make([]byte, l.Size)
		_, _ = rand.NewChaCha8(seed).Read(r.value[copy(r.value, seed[:serialBytes]):]) // never fails
	case draw < l.Put+l.Del:
		r.verb = history.Del
	}
	return r
}

// work sends load number i at its pace, however slow the answers, and waits for them.
func (r *run) work(ctx context.Context, i int) {
	l, random := r.Workload[i], rand.New(rand.NewPCG(r.Seed, uint64(i)))
	room := make(chan struct{}, maxInFlight)
	var sent sync.WaitGroup
	defer sent.Wait()
	for n := 0; float64(n) < l.Rate*(l.Until-l.From).Seconds(); n++ {
		if !r.until(ctx, l.From+time.Duration(float64(n)/l.Rate*float64(time.Second))) {
			return
		}
		request, choice := l.request(random, uint64(i)<<32|uint64(n)), random.Uint64()
		peers := slices.DeleteFunc(r.roster.in(running), func(m member) bool { return len(l.Peers) > 0 && !slices.Contains(l.Peers, m.number) })
		switch {
		case len(peers) == 0:
			r.journal.op(r.unsent(request, errNoPeer))
		case len(room) == cap(room):
			r.journal.op(r.unsent(request, errBacklog))
		default:
			room <- struct{}{}
			sent.Go(func() {
				r.journal.op(r.perform(ctx, peers[choice%uint64(len(peers))], request))
				<-room
			})
		}
	}
}

func (r *run) unsent(request request, why error) history.Op {
	now := r.journal.now()
	return history.Op{Verb: request.verb, Key: request.key, Peer: -1, Start: now, End: now, Outcome: history.Failed, Error: why.Error()}
}

func (r *run) perform(ctx context.Context, m member, request request) history.Op {
	ctx, cancel := context.WithTimeout(ctx, opTimeout)
	defer cancel()
	op := history.Op{Verb: request.verb, Key: request.key, Peer: m.number, Life: m.life, TTL: request.ttl, Start: r.journal.now()}
	answer, err := r.roster.do(ctx, m.number, request)
	op.End, op.Outcome, op.Killed = r.journal.now(), outcomeOf(request.verb, err), !r.roster.still(m)
	if request.verb == history.Put {
		op.Value = digest(request.value)
	} else if request.verb == history.Get && err == nil {
		op.Value = digest(answer.value)
	}
	if err == nil {
		op.Sequence, op.Stale = answer.sequence, answer.stale
	} else if !op.Answered() {
		op.Error = err.Error()
	}
	return op
}

func digest(value []byte) string { return fmt.Sprintf("%016x", xxhash.Sum64(value)) }
