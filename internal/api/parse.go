package api

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/ipfs/go-cid"
	"github.com/libp2p/go-libp2p/core/peer"
	str2duration "github.com/xhit/go-str2duration/v2"

	"github.com/ringkad/ringkad/node/share"
)

// ParseTTL reads a positive duration. Beyond Go's units it knows days and weeks.
func ParseTTL(text string) (time.Duration, error) {
	ttl, err := str2duration.ParseDuration(strings.TrimSpace(text))
	if err != nil || ttl <= 0 {
		return 0, fmt.Errorf("%.40q is not a time to live: a right one is 90s, 15m, 12h or 7d", text)
	}
	return ttl, nil
}

// ParsePeer reads a peer id.
func ParsePeer(text string) (peer.ID, error) {
	id, err := peer.Decode(strings.TrimSpace(text))
	if err != nil {
		return "", fmt.Errorf("%.80q is not a peer id: a right one is 12D3KooWLU2znyJMtDiHArqAGbZn8CgUGp92kxDBtefftEEaHSZS", text)
	}
	return id, nil
}

// ParseCID reads a CID, with or without the /ipfs/ of a path.
func ParseCID(text string) (cid.Cid, error) {
	ref, err := share.ParseRef(text)
	if err == nil && strings.TrimSpace(ref.Path) != "" {
		return cid.Undef, fmt.Errorf("%.80q is a path, and not a CID alone", text)
	}
	return ref.CID, err
}

// ParseAmount reads what to add to a counter.
func ParseAmount(text string) (int64, error) {
	n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if errors.Is(err, strconv.ErrRange) {
		return 0, fmt.Errorf("the amount %.40s does not fit 64 bits", text)
	} else if err != nil {
		return 0, fmt.Errorf("%.40q is not a whole number: a right one is 1 or -7", text)
	}
	return n, nil
}

// ParseLimit reads a limit on results. Zero is none.
func ParseLimit(text string) (int, error) {
	limit, err := strconv.Atoi(text)
	if err != nil || limit < 0 {
		return 0, fmt.Errorf("limit %.40q is not a number from 0 up", text)
	}
	return limit, nil
}
