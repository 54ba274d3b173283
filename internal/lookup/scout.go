package lookup

import (
	"slices"

	"github.com/ringkad/ringkad/kbucket"
)

const (
	// ScoutWidth is how many peers around a key must say whom they know, in a lookup
	// that is to hear of a region and ask few in it.
	ScoutWidth = 3
	// One cluster of ids takes about 7 scouts of 20 requests. These bounds keep liars
	// who fake a cluster everywhere from turning a survey into a flood.
	ScoutsPerSurvey, ScoutBudget = 24, 64
)

// Within returns the credible contacts that lie in a part.
func (l *Lookup) Within(part kbucket.Prefix) []*kbucket.Contact {
	return slices.DeleteFunc(l.Credible(), func(c *kbucket.Contact) bool { return !part.Contains(c.Position()) })
}
