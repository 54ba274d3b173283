package tree

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/ringkad/ringkad/storage"
)

func TestMatching(t *testing.T) {
	const name = "Große Cafe\u0301-Tour 2024.MKV"
	for text, want := range map[string]bool{"mkv  GROSSE": true, "CAFÉ": true, "our 02": true, "tour 2025": false, "cafe-": false} {
		if wordsOf(text).match(fold(name)) != want {
			t.Errorf("%q: want %v", text, want)
		}
	}
}

func TestNamesAreBoundedAndKept(t *testing.T) {
	store, err := storage.Open(storage.Config{})
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	names, _ := LoadNames(store.Notebook("names"))
	for i := range MaxNames {
		err = errors.Join(err, names.Put(Name{Name: fmt.Sprint(i)}))
	}
	if over := names.Put(Name{Name: "one more"}); err != nil || !errors.Is(over, ErrTooManyNames) {
		t.Fatalf("%v up to the limit, and %v past it", err, over)
	}
	replaceErr := names.Put(Name{"0", "detail"})
	found, removeErr := names.Remove("1")
	again, loadErr := LoadNames(store.Notebook("names"))
	if err := errors.Join(replaceErr, removeErr, loadErr); err != nil || !found {
		t.Fatal(found, err)
	}
	if all := again.All(); len(all) != MaxNames-1 || !slices.Equal(all[:2], []Name{{"0", "detail"}, {"10", ""}}) || !slices.Equal(all, names.All()) {
		t.Errorf("%d names came back, from %v", len(all), all[:2])
	}
}
