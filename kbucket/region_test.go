package kbucket

import (
	"fmt"
	"strings"
	"testing"
)

func TestRegionsAgreeWithTheirText(t *testing.T) {
	texts := []string{"", "0", "1", "01", "011", "10", strings.Repeat("1", MaxPrefixBits)}
	p := PositionOf("anywhere")
	for _, text := range texts {
		r, err := ParsePrefix(text)
		nearest := r.Nearest(&p)
		if want := text + fmt.Sprintf("%064b", p.word(0))[len(text):]; err != nil || r.String() != text || nearest.Prefix(MaxPrefixBits).String() != want {
			t.Errorf("%q is %q, %v, with %v nearest", text, r, err, nearest)
		}
		for _, otherText := range texts {
			other, _ := ParsePrefix(otherText)
			common, ok := r.Overlap(other)
			if ok != (strings.HasPrefix(text, otherText) || strings.HasPrefix(otherText, text)) || ok && common.String() != max(text, otherText) {
				t.Errorf("%q and %q overlap in %q, %v", text, otherText, common, ok)
			}
		}
	}
	for _, text := range []string{"2", "0x1", "01 ", strings.Repeat("1", MaxPrefixBits+1)} {
		if _, err := ParsePrefix(text); err == nil {
			t.Errorf("%q passes for a prefix", text)
		}
	}
}
