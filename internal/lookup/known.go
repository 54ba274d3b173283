package lookup

import (
	"slices"

	"github.com/ringkad/ringkad/kbucket"
)

// Known returns the tags of the seeds that replies need not name. There are none where
// paths start, since those follow what each reply names.
func (l *Lookup) Known() []uint64 {
	if l.roots != nil {
		return nil
	}
	// Each peer leaves itself and the asker out of the K that it names.
	tags := make([]uint64, min(len(l.candidates), kbucket.K+2))
	for i := range tags {
		tags[i] = l.candidates[i].Contact.Tag()
	}
	return tags
}

// Unknown removes from a reply's contacts, in place, those that the asker has.
func Unknown(closer []*kbucket.Contact, known []uint64) []*kbucket.Contact {
	return slices.DeleteFunc(closer, func(c *kbucket.Contact) bool { return slices.Contains(known, c.Tag()) })
}
