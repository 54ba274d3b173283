package protocol

import (
	"cmp"
	"time"
)

const (
	// MaxTTL keeps every time far inside what the wire can hold.
	MaxTTL = 10 * 365 * 24 * time.Hour

	// RenewEvery is the longest gap between two renewals by a running publisher.
	RenewEvery = 12 * time.Hour
	// renewedLife leaves an entry 7 days whenever its publisher stops.
	renewedLife = 7*24*time.Hour + RenewEvery
	// renewedShadow outlasts a renewal that was under way, or is about to be,
	// when its entry was replaced.
	renewedShadow = 8 * 24 * time.Hour

	// skewMargin lets a holder whose clock is a little ahead still take an
	// entry with a short life.
	skewMargin = time.Minute

	// deletionLead puts a share's tombstone above every add that did not see it.
	deletionLead = 1 << 32
	// forever is the expiry, in Unix seconds, of a share with no ttl: the year 2200.
	forever = 7_258_118_400
)

// Succeed returns the header for a write that replaces previous, which is the
// newest known header of the address or the zero Header. A value with no ttl
// is renewed.
func Succeed(previous Header, kind Kind, key, subkey string, ttl time.Duration, now time.Time) Header {
	h := Header{Kind: kind, Key: key, Subkey: subkey, Renewed: ttl == 0 && kind != Tombstone}
	// The clock puts this write above older ones that the read could not see;
	// the increment does so when the clock is behind.
	h.Sequence = max(previous.Sequence+1, uint64(now.UnixMicro()))
	if h.Renewed {
		ttl = renewedLife
	}
	h.Expires = now.Add(ttl)
	h.KeepUntil = latest(h.Expires.Add(skewMargin), previous.KeepUntil)
	if previous.Renewed {
		// The second term holds even if our clock is behind the renewer's.
		h.KeepUntil = latest(h.KeepUntil, latest(now.Add(renewedShadow), previous.Expires.Add(2*RenewEvery)))
	}
	return h
}

// SucceedShare returns the header of the counter's share that replaces previous,
// whose Key, Subkey and Writer must be set even if there is none. Its sequence
// rises by one only, so an add that races a deletion never brings back the count.
func SucceedShare(previous Header, count int64, ttl time.Duration, now time.Time) Header {
	h := Succeed(previous, Counter, previous.Key, previous.Subkey, cmp.Or(ttl, time.Unix(forever, 0).Sub(now)), now)
	if h.Writer, h.Count = previous.Writer, count; previous.Sequence > 0 {
		h.Sequence = previous.Sequence + 1
	}
	return h
}

// Bury returns the tombstone that replaces h.
func (h Header) Bury(now time.Time) Header {
	tombstone := Succeed(h, Tombstone, h.Key, h.Subkey, 0, now)
	if tombstone.Writer = h.Writer; h.Writer != "" && h.Live(now) {
		tombstone.Sequence = max(tombstone.Sequence, h.Sequence+deletionLead)
	} else if h.Writer != "" {
		tombstone.Sequence = h.Sequence // its writer may be starting again from zero
	}
	return tombstone
}

// Renew returns h with a later expiry. The sequence stays, so a renewal never
// beats a write that it did not see.
func (h Header) Renew(now time.Time) Header {
	h.Expires = latest(h.Expires, now.Add(renewedLife))
	h.KeepUntil = latest(h.KeepUntil, h.Expires.Add(skewMargin))
	return h
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
