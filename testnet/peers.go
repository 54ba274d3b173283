package testnet

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// maxNumber leaves room for the peers that churn adds, and keeps a range small.
const maxNumber = 10 * MaxProcesses

// Peers is a set of peers, by their numbers, in order.
type Peers []int

// ParsePeers reads numbers and ranges, such as "0-3,7".
func ParsePeers(text string) (Peers, error) {
	var listed [maxNumber]bool
	for part := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(strings.ReplaceAll(part, "–", "-"), "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.Atoi(strings.TrimSpace(from))
		last, lastErr := strconv.Atoi(strings.TrimSpace(to))
		if firstErr != nil || lastErr != nil || last < first || last >= maxNumber {
			return nil, fmt.Errorf("%.40q is not a list of peers' numbers: a right one is 3, or 0-3,7", text)
		}
		for i := first; i <= last; i++ {
			listed[i] = true
		}
	}
	return slices.DeleteFunc(count(0, maxNumber), func(i int) bool { return !listed[i] }), nil
}

// String undoes ParsePeers.
func (p Peers) String() string {
	var parts []string
	for len(p) > 0 {
		run := 1
		for run < len(p) && p[run] == p[0]+run {
			run++
		}
		part := strconv.Itoa(p[0])
		if run > 1 {
			part += "-" + strconv.Itoa(p[run-1])
		}
		parts, p = append(parts, part), p[run:]
	}
	return strings.Join(parts, ",")
}

func count(from, n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = from + i
	}
	return numbers
}
