package download

import (
	"errors"
	"strings"
	"testing"

	"github.com/ringkad/ringkad/internal/unixfs"
)

func TestTreesAtAndPastTheLimits(t *testing.T) {
	nested := func(levels int, name string) *item {
		it := &item{kind: unixfs.File}
		for range levels {
			it = &item{kind: unixfs.Folder, entries: []entry{{name, it}}}
		}
		return it
	}
	for name, tree := range map[string]func(over int) *item{
		"levels": func(over int) *item { return nested(128+over, "d") },
		"path": func(over int) *item {
			top := nested(19, strings.Repeat("d", 199)) // 3,800 with the slashes
			top.entries[0].name += strings.Repeat("d", over)
			return top
		},
	} {
		var d Download
		d.Limits.Bytes, d.Limits.Files = 1, 1000
		if at, past := d.measure(tree(0), 0), d.measure(tree(1), 0); at != nil || !errors.Is(past, unixfs.ErrRefused) {
			t.Errorf("%s: %v at the limit, %v past it", name, at, past)
		}
	}
}
