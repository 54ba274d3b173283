package scenario

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/ringkad/ringkad/internal/settings"
)

// lineError is a mistake in a file.
type lineError struct {
	line int
	error
}

// blame puts a line on an error, unless it has a more exact one.
func blame(n *yaml.Node, err error) error {
	if err == nil || errors.As(err, new(lineError)) {
		return err
	}
	return lineError{n.Line, err}
}

// field takes one value of a file into its place.
type field func(*yaml.Node) error

func (f field) take(n *yaml.Node) error {
	if n.Alias != nil {
		return blame(n, f(n.Alias))
	}
	return blame(n, f(n))
}

// fields are the names that a section knows.
type fields map[string]field

// section takes names and their values. It refuses a name that is unknown or
// repeated, which would otherwise change an experiment in silence.
func (known fields) section(required ...string) field {
	names := strings.Join(slices.Sorted(maps.Keys(known)), ", ")
	return func(n *yaml.Node) error {
		if n.Kind != yaml.MappingNode {
			return fmt.Errorf("this takes names and their values, with a space after each colon; the names are: %s", names)
		}
		lines := map[string]int{}
		for pair := range slices.Chunk(n.Content, 2) {
			name := settings.Name(pair[0].Value)
			if known[name] == nil && n.Style == yaml.FlowStyle && pair[1].Value == "" && pair[1].Kind == yaml.ScalarNode {
				return blame(pair[0], fmt.Errorf("%.40q is unknown here; inside { }, a value with a comma goes in quotes, and a colon needs a space after it", pair[0].Value))
			} else if known[name] == nil {
				return blame(pair[0], fmt.Errorf("%.40q is unknown here; the names are: %s", pair[0].Value, names))
			} else if line, repeated := lines[name]; repeated {
				return blame(pair[0], fmt.Errorf("%s is already set on line %d", name, line))
			} else if err := known[name].named(name).take(pair[1]); err != nil {
				return err
			}
			lines[name] = pair[0].Line
		}
		for _, name := range required {
			if _, given := lines[name]; !given {
				return fmt.Errorf("%q is missing", name)
			}
		}
		return nil
	}
}

func (f field) named(name string) field {
	return func(n *yaml.Node) error {
		err := f(n)
		if err == nil || errors.As(err, new(lineError)) {
			return err
		}
		return fmt.Errorf("%s: %w", name, err)
	}
}

// list takes up to most items. One by itself needs no dash.
func list(most int, item field) field {
	return func(n *yaml.Node) error {
		if n.Kind != yaml.SequenceNode {
			return item(n)
		} else if len(n.Content) > most {
			return fmt.Errorf("it takes up to %d items, not %d", most, len(n.Content))
		}
		for _, child := range n.Content {
			if err := item.take(child); err != nil {
				return err
			}
		}
		return nil
	}
}

// value takes one text, whatever type YAML would give it.
func value[T any](into *T, parse func(string) (T, error)) field {
	return func(n *yaml.Node) (err error) {
		switch {
		case n.Kind != yaml.ScalarNode:
			return errors.New("it takes one value, not a list or a section")
		case strings.TrimSpace(n.Value) == "":
			return errors.New("it has an empty value; give it one, or leave it out")
		}
		*into, err = parse(n.Value)
		return err
	}
}

// entry is value into a map.
func entry[K comparable, T any](into map[K]T, key K, parse func(string) (T, error)) field {
	return func(n *yaml.Node) error {
		var parsed T
		err := value(&parsed, parse)(n)
		into[key] = parsed
		return err
	}
}

// commas lets a list stand for one text with commas.
func commas(f field) field {
	return func(n *yaml.Node) error {
		var texts []string
		for _, item := range n.Content {
			if n.Kind != yaml.SequenceNode || item.Kind != yaml.ScalarNode {
				return errors.New("it takes peers' numbers, such as 0-3,7")
			}
			texts = append(texts, item.Value)
		}
		if n.Kind == yaml.SequenceNode {
			n = &yaml.Node{Kind: yaml.ScalarNode, Value: strings.Join(texts, ","), Line: n.Line}
		}
		return f(n)
	}
}

func verbatim(text string) (string, error) { return text, nil }

func whole(least, most int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(strings.TrimSpace(text))
		if err != nil || n < least || n > most {
			return 0, fmt.Errorf("%.40q is not a whole number from %d to %d", text, least, most)
		}
		return n, nil
	}
}

// positive refuses a zero, which would read as a field that was left out.
func positive[T ~int64 | ~float64](parse func(string) (T, error)) func(string) (T, error) {
	return func(text string) (T, error) {
		parsed, err := parse(text)
		if err == nil && parsed == 0 {
			err = errors.New("it must be more than zero, or left out")
		}
		return parsed, err
	}
}
