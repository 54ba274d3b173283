package lookup

import (
	"slices"

	"github.com/ringkad/ringkad/kbucket"
)

// Known returns the tags of the seeds that replies need not name.
func Known(seeds []*Candidate) []uint64 {
	// Each peer leaves itself and the asker out of the K that it names.
	tags := make([]uint64, min(len(seeds), kbucket.K+2))
	for i := range tags {
		tags[i] = seeds[i].Contact.Tag()
	}
	return tags
}

// Unknown removes from a reply's contacts, in place, those that the asker has.
func Unknown(closer []*kbucket.Contact, known []uint64) []*kbucket.Contact {
	return slices.DeleteFunc(closer, func(c *kbucket.Contact) bool { return slices.Contains(known, c.Tag()) })
}
