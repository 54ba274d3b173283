package replica

import "github.com/ringkad/ringkad/internal/lookup"

func answered(c *lookup.Candidate) bool { return c.State == lookup.Answered }

func count[C any](candidates []C, match func(C) bool) int {
	n := 0
	for _, c := range candidates {
		if match(c) {
			n++
		}
	}
	return n
}
