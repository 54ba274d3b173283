package ring

import (
	"slices"
	"testing"

	"github.com/ringkad/ringkad/kbucket"
	"github.com/ringkad/ringkad/protocol"
)

func TestOnlyTheCoordinatorNamesOtherSources(t *testing.T) {
	leader, member, stranger := kbucket.NewContact("a", nil), kbucket.NewContact("b", nil), kbucket.NewContact("c", nil)
	s := Status{Members: []*kbucket.Contact{leader, member}, Result: protocol.Result{Coordinator: leader.ID()}}
	for _, c := range []struct{ asker, named, want *kbucket.Contact }{
		{leader, member.WithDatagrams(true), member}, // at the addresses that the ring lists
		{stranger, stranger, stranger},
		{leader, stranger, nil},
		{member, leader, nil},
	} {
		sources, allowed := s.Vet(c.asker.ID(), []protocol.Source{{From: c.named}})
		if allowed != (c.want != nil) || allowed && sources[0].From != c.want {
			t.Errorf("%s names %s: %v, %v", c.asker.ID(), c.named.ID(), sources, allowed)
		}
	}
}

func TestDisputedAreThoseThatOnlyOneSideHas(t *testing.T) {
	self, agreed, listed, met := kbucket.NewContact("a", nil), kbucket.NewContact("b", nil), kbucket.NewContact("c", nil), kbucket.NewContact("d", nil)
	s := Status{Members: []*kbucket.Contact{self, agreed, listed}}
	if got := s.Disputed(self, []*kbucket.Contact{agreed, met}); !slices.Equal(got, []*kbucket.Contact{met, listed}) {
		t.Errorf("got %v", got)
	}
}
