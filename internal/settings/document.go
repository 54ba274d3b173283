package settings

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFile = 1 << 20

// Format is a kind of YAML file, in the words of its error messages.
type Format struct {
	Name      string // such as "config file"
	RightForm string // follows a fault of syntax
	IfEmpty   string // follows the news that the file is empty
}

// Document is a YAML file of names and their values, however it was saved.
type Document struct {
	Path string
	// Pairs has the names and values at the top, in turn.
	Pairs []*yaml.Node

	format Format
	lines  [][]byte
}

// ReadFile is Read from a path.
func (f Format) ReadFile(path string) (*Document, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the %s: %w", f.Name, err)
	}
	defer file.Close()
	return f.Read(file, path)
}

// Read decodes and parses up to 1 MiB. Its errors name the path and the line.
func (f Format) Read(r io.Reader, path string) (*Document, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, encoding.BOMOverride(transform.Nop)), maxFile+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot read the %s: %w", f.Name, err)
	case len(text) > maxFile:
		return nil, fmt.Errorf("%s is over 1 MiB, so it is no %s", path, f.Name)
	case len(bytes.TrimSpace(text)) == 0:
		return nil, fmt.Errorf("%s, line 1: the file is empty, as after a failed copy; %s", path, f.IfEmpty)
	}
	d := &Document{Path: path, format: f, lines: bytes.SplitAfter(text, []byte("\n"))}
	for i, line := range d.lines {
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("%s: it is not UTF-8, nor UTF-16 with a byte-order mark; save the file as UTF-8", d.At(i+1))
		}
	}
	if d.Pairs, err = parse(text); err != nil {
		return nil, d.locate()
	}
	return d, nil
}

// parse returns names and values in turn, from every document in text.
func parse(text []byte) (pairs []*yaml.Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return pairs, nil
		} else if err != nil {
			return nil, err
		}
		for _, top := range document.Content {
			if top.Kind != yaml.MappingNode && !isNull(top) {
				return nil, errors.New("this is not a name and its value")
			}
			pairs = append(pairs, top.Content...)
		}
	}
}

func isNull(n *yaml.Node) bool { return n.ShortTag() == "!!null" }

// At names a line of the file.
func (d *Document) At(line int) string { return fmt.Sprintf("%s, line %d", d.Path, line) }

// locate blames the line after the longest start of the file that parses. The parser
// names the line where it gave up, or where the block began, or none.
func (d *Document) locate() (blamed error) {
	const mostTries = 1000 // each parses the text again
	for end := len(d.lines); end > max(0, len(d.lines)-mostTries); end-- {
		_, err := parse(bytes.Join(d.lines[:end], nil))
		if err == nil {
			break
		}
		cause := err.Error()
		if cause = strings.TrimSpace(cause[strings.LastIndex(cause, ": ")+1:]); bytes.ContainsAny(d.lines[end-1], "\t\u00a0") {
			cause += ", on a line with a tab or a no-break space"
		}
		blamed = fmt.Errorf("%s: %s; %s", d.At(end), cause, d.format.RightForm)
	}
	return blamed
}
