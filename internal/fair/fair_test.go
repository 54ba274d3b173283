package fair

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/ringkad/ringkad/internal/bubble"
	"github.com/ringkad/ringkad/kbucket"
)

func party(subnet kbucket.Subnet, i int) Party {
	return Party{subnet, peer.ID(fmt.Sprint(subnet, "/", i))}
}

// flood takes one for each of as many fresh identities as get one.
func flood(s *Shares, subnet kbucket.Subnet) (taken int) {
	for s.Take(party(subnet, taken), 1) {
		taken++
	}
	return taken
}

func TestEachLimitIsExact(t *testing.T) {
	s := NewShares(1024)
	one := party(300, -1)
	if !s.Take(one, 255) || !s.Take(one, 1) || s.Take(one, 1) {
		t.Fatal("one peer's share is not a quarter")
	}
	if first, second := flood(s, 300), flood(s, 301); first != 512 || second != 16 {
		t.Fatalf("the first subnet took %d more, and the second %d", first, second)
	}
	if s.Take(party(302, 0), 241) || !s.Take(party(302, 0), 240) || s.Take(party(303, 0), 1) {
		t.Fatal("the capacity is not 1,024")
	}
}

func TestThirtyTwoSubnetsLeaveASeventhOfTheReserve(t *testing.T) {
	s := NewShares(1 << 16)
	for subnet := range kbucket.Subnet(1 + 32) {
		flood(s, 300+subnet)
	}
	if free := s.capacity - s.used; free < s.capacity/reserve/7 || flood(s, 400) < int(free)/(ration+1) {
		t.Fatalf("%d are left", free)
	}
}

func TestLocalPeersShareNoSubnet(t *testing.T) {
	if taken := flood(NewShares(64), kbucket.NoSubnet); taken != 64 {
		t.Fatalf("local peers got %d of 64", taken)
	}
}

func TestPoolStaysWithinItsCapacityAndKeepsNothing(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		const capacity = 64
		pool, random := NewPool(capacity), rand.New(rand.NewPCG(1, 1))
		var all sync.WaitGroup
		var mu sync.Mutex
		held, refused := 0, 0
		note := func(count *int, n int) {
			mu.Lock()
			defer mu.Unlock()
			if *count += n; held > capacity {
				t.Errorf("%d are held", held)
			}
		}
		for range 2000 {
			p, n := party(kbucket.Subnet(random.IntN(4)), random.IntN(8)), 1+random.IntN(8)
			start, work := time.Duration(random.IntN(500))*time.Millisecond, time.Duration(random.IntN(20))*time.Millisecond
			all.Go(func() {
				time.Sleep(start)
				if !pool.Await(t.Context(), p, n, 50*time.Millisecond) {
					note(&refused, 1)
					return
				}
				note(&held, n)
				time.Sleep(work)
				note(&held, -n)
				pool.Return(p, n)
			})
		}
		all.Wait()
		if s := pool.shares; refused == 0 || refused == 2000 || s.used != 0 || len(s.peers)+len(s.subnets)+len(pool.waiting)+len(pool.round) > 0 {
			t.Fatalf("%d were refused, and %+v is left", refused, s)
		}
	})
}

func TestWaitingPartiesTakeTurns(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		pool, full := NewPool(8), party(kbucket.NoSubnet, 0)
		pool.Take(full, 8)
		served := make(chan int, 4)
		for _, i := range []int{1, 1, 1, 2} {
			go func() {
				if p := party(kbucket.NoSubnet, i); pool.Await(t.Context(), p, 8, time.Second) {
					served <- i
					pool.Return(p, 8)
				}
			}()
			synctest.Wait()
		}
		pool.Return(full, 8)
		if order := []int{<-served, <-served, <-served, <-served}; !slices.Equal(order, []int{1, 2, 1, 1}) {
			t.Fatal(order)
		}
	})
}
