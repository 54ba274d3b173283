package lookup

import (
	"slices"

	"github.com/ringkad/ringkad/kbucket"
)

const (
	// ScoutWidth is how many peers around a key must say whom they know, in a lookup
	// that is to hear of a region and ask few in it.
	ScoutWidth = 3
	// ScoutsPerSurvey keeps liars who fake a cluster everywhere from turning a survey
	// into a flood. One cluster takes about 7.
	ScoutsPerSurvey = 24
	// ScoutBudget bounds the requests of each. It takes about 20.
	ScoutBudget = 64
)

// Within returns the credible contacts that lie in a part.
func (l *Lookup) Within(part kbucket.Prefix) []*kbucket.Contact {
	return slices.DeleteFunc(l.Credible(), func(c *kbucket.Contact) bool { return !part.Contains(c.Position()) })
}
