package settings

import (
	"fmt"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

func configFile() Format {
	return Format{
		Name:      "config file",
		RightForm: `a right line is "swarm: ringkad", with a space after the colon and none before the name`,
		IfEmpty:   "to set nothing, put a comment in it",
	}
}

// ReadFile returns the settings in a YAML file of flags' names and their values.
func ReadFile(path string) ([]Setting, error) {
	d, err := configFile().ReadFile(path)
	if err != nil {
		return nil, err
	}
	return d.settings()
}

func (d *Document) settings() (settings []Setting, err error) {
	settings = make([]Setting, len(d.Pairs)/2)
	for i := range settings {
		if settings[i], err = d.setting(d.Pairs[2*i], d.Pairs[2*i+1]); err != nil {
			return nil, err
		}
	}
	return settings, nil
}

func (d *Document) setting(name, value *yaml.Node) (Setting, error) {
	setting := Setting{Name: name.Value, Origin: d.At(name.Line)}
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
			return setting, fmt.Errorf("%s: %.40q takes a value or a list, and there are no sections; %s", setting.Origin, name.Value, d.format.RightForm)
		case strings.ContainsFunc(text, unicode.IsControl):
			return setting, fmt.Errorf("%s: the value has a control character; write a path with backslashes in no quotes, or in single ones", d.At(item.Line))
		case isNull(item):
			setting.Values = append(setting.Values, "")
		default:
			setting.Values = append(setting.Values, text)
		}
	}
	return setting, nil
}
