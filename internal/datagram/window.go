package datagram

// windowSize is how far a packet may be overtaken. It spans a hundred replies of the
// largest size.
const windowSize = 512

// window tells a packet's counter from a replayed one. The zero value has seen none.
type window struct {
	next uint64                  // above every counter that was seen
	seen [windowSize / 64]uint64 // a ring of bits, for the counters just below next
}

// fresh reports whether counter is neither seen nor too old to tell.
func (w *window) fresh(counter uint64) bool {
	return counter >= w.next || w.next-counter <= windowSize && w.seen[counter%windowSize/64]&(1<<(counter%64)) == 0
}

// admit is fresh, and marks counter as seen. Call it only for an authentic
// packet: a forgery must not move the window.
func (w *window) admit(counter uint64) bool {
	if !w.fresh(counter) || counter == ^uint64(0) { // Noise reserves the last
		return false
	}
	for c := max(w.next, counter-min(counter, windowSize)); c < counter; c++ {
		w.seen[c%windowSize/64] &^= 1 << (c % 64)
	}
	w.seen[counter%windowSize/64] |= 1 << (counter % 64)
	w.next = max(w.next, counter+1)
	return true
}
