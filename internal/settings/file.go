package settings

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxFile = 1 << 20

	rightForm = `a right line is "swarm: ringkad", with a space after the colon and none before the name`
)

// ReadFile returns the settings in a YAML file of flags' names and their values.
func ReadFile(path string) ([]Setting, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the config file: %w", err)
	}
	defer file.Close()
	return read(file, path)
}

func read(r io.Reader, path string) ([]Setting, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, encoding.BOMOverride(transform.Nop)), maxFile+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot read the config file: %w", err)
	case len(text) > maxFile:
		return nil, fmt.Errorf("%s is over 1 MiB, so it is no config file", path)
	case len(bytes.TrimSpace(text)) == 0:
		return nil, fmt.Errorf("%s, line 1: the file is empty, as after a failed copy; to set nothing, put a comment in it", path)
	}
	source := source{path, bytes.SplitAfter(text, []byte("\n"))}
	for i, line := range source.lines {
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("%s: it is not UTF-8, nor UTF-16 with a byte-order mark; save the file as UTF-8", source.at(i+1))
		}
	}
	pairs, err := parse(text)
	if err != nil {
		return nil, source.locate()
	}
	settings := make([]Setting, len(pairs)/2)
	for i := range settings {
		if settings[i], err = source.setting(pairs[2*i], pairs[2*i+1]); err != nil {
			return nil, err
		}
	}
	return settings, nil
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

// source is the text of a config file.
type source struct {
	path  string
	lines [][]byte
}

func (s source) at(line int) string { return fmt.Sprintf("%s, line %d", s.path, line) }

// locate blames the line after the longest start of the file that parses. The parser
// names the line where it gave up, or where the block began, or none.
func (s source) locate() (blamed error) {
	const mostTries = 1000 // each parses the text again
	for end := len(s.lines); end > max(0, len(s.lines)-mostTries); end-- {
		_, err := parse(bytes.Join(s.lines[:end], nil))
		if err == nil {
			break
		}
		cause := err.Error()
		blamed = fmt.Errorf("%s: %s; %s", s.at(end), strings.TrimSpace(cause[strings.LastIndex(cause, ": ")+1:]), rightForm)
	}
	return blamed
}

func (s source) setting(name, value *yaml.Node) (Setting, error) {
	setting := Setting{Name: name.Value, Origin: s.at(name.Line)}
	items := []*yaml.Node{value}
	if value.Kind == yaml.SequenceNode {
		items = value.Content
	}
	for _, item := range items {
		if item.Alias != nil {
			item = item.Alias
		}
		switch text := strings.TrimSpace(item.Value); {
		case item.Kind != yaml.ScalarNode:
			return setting, fmt.Errorf("%s: %.40q takes a value or a list, and there are no sections; %s", setting.Origin, name.Value, rightForm)
		case strings.ContainsFunc(text, unicode.IsControl):
			return setting, fmt.Errorf("%s: the value has a control character; write a path with backslashes in no quotes, or in single ones", s.at(item.Line))
		case isNull(item):
			setting.Values = append(setting.Values, "")
		default:
			setting.Values = append(setting.Values, text)
		}
	}
	return setting, nil
}
