package share

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/ipfs/go-cid"

	"github.com/ringkad/ringkad/internal/unixfs"
	"github.com/ringkad/ringkad/node"
)

// Ref names some content, or a part of it.
type Ref struct {
	// CID is what providers announce.
	CID cid.Cid
	// Path leads from there through folders, with slashes. It may be empty.
	Path string
}

// ParseRef reads CID or CID/sub/path, with or without /ipfs/ or ipfs:// in front.
func ParseRef(text string) (Ref, error) {
	first, rest, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(strings.TrimLeft(text, " \t"), "ipfs://"), "/ipfs/"), "/")
	c, err := cid.Decode(strings.TrimSpace(first))
	if err != nil {
		return Ref{}, invalid(fmt.Errorf("%.80q is not a CID: a right one is bafkreifjjcie6lypi6ny7amxnfftagclbuxndqonfipmb64f2km2devei4", first))
	}
	return Ref{c, rest}, nil
}

// String undoes ParseRef.
func (r Ref) String() string {
	return strings.Join(append([]string{r.CID.String()}, r.names()...), "/")
}

// Base returns the last name of the path, or the CID if there is none.
func (r Ref) Base() string { return path.Base(r.String()) }

func (r Ref) check() error {
	if slices.Contains(r.names(), "..") {
		return invalid(fmt.Errorf("the path %q has \"..\" in it", r.Path))
	} else if err := unixfs.CheckCID(r.CID); err != nil {
		return invalid(err)
	}
	return nil
}

func (r Ref) names() []string {
	return slices.DeleteFunc(strings.Split(r.Path, "/"), func(name string) bool { return name == "" || name == "." })
}

// Name points the entry under key at c, so that content can be updated under one
// name. It takes the options of node.Publish.
func (s *Service) Name(ctx context.Context, key string, c cid.Cid, options ...node.Option) (node.Receipt, error) {
	return s.node.Publish(ctx, key, []byte(c.String()), append(options, node.Reference())...)
}

// Resolve returns what a name points at. It takes the options of node.Lookup: anyone
// can write to any key, so name the publisher that you trust with node.By.
func (s *Service) Resolve(ctx context.Context, key string, options ...node.Option) (cid.Cid, error) {
	e, err := s.node.Lookup(ctx, key, options...)
	switch {
	case errors.Is(err, node.ErrNotFound):
		return cid.Undef, markedError{fmt.Errorf("nothing is shared under the name %.80q", key), err}
	case err != nil:
		return cid.Undef, err
	case !e.Reference:
		return cid.Undef, invalid(fmt.Errorf("the entry under %.80q is a plain value, not the name of a share", key))
	}
	return cid.Decode(string(e.Value))
}
