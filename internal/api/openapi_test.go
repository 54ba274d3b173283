package api

import (
	"maps"
	"os"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/ringkad/ringkad/node"
)

type parameterSpec struct {
	Ref      string `yaml:"$ref"`
	Name, In string
}

type schemaSpec struct {
	Ref        string       `yaml:"$ref"`
	AllOf      []schemaSpec `yaml:"allOf"`
	Properties map[string]yaml.Node
}

type description struct {
	Paths map[string]map[string]struct {
		Parameters []parameterSpec
		Body       yaml.Node `yaml:"requestBody"`
	}
	Components struct {
		Parameters map[string]parameterSpec
		Schemas    map[string]schemaSpec
	}
}

func readDescription(t *testing.T) (d description) {
	t.Helper()
	text, err := os.ReadFile("../../docs/openapi.yaml")
	if err == nil {
		err = yaml.Unmarshal(text, &d)
	}
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func outline(pattern string, parameters []string, body bool) string {
	if slices.Sort(parameters); body {
		parameters = append(parameters, "and a body")
	}
	return pattern + " with " + strings.Join(parameters, " ")
}

func (d description) outlines() (outlines []string) {
	for route, operations := range d.Paths {
		for method, operation := range operations {
			var names []string
			for _, p := range operation.Parameters {
				if p.Ref != "" {
					p = d.Components.Parameters[path.Base(p.Ref)]
				}
				if p.In != "path" && p.Name != keyHeader {
					names = append(names, p.Name)
				}
			}
			outlines = append(outlines, outline(strings.ToUpper(method)+" "+route, names, !operation.Body.IsZero()))
		}
	}
	return outlines
}

func sameSet(t *testing.T, described, actual []string) {
	t.Helper()
	for _, item := range slices.Concat(described, actual) {
		if !slices.Contains(described, item) {
			t.Error("docs/openapi.yaml lacks", item)
		} else if !slices.Contains(actual, item) {
			t.Error("the server lacks", item)
		}
	}
}

func TestOpenAPIListsExactlyTheRoutesAndParameters(t *testing.T) {
	var served []string
	for _, r := range new(Server).routes() {
		served = append(served, outline(strings.ReplaceAll(r.pattern, "...}", "}"), strings.Fields(r.parameters), r.body != bodyNone))
		for name := range strings.FieldsSeq(r.parameters) {
			if err := new(Params).set(name, "1"); err != nil && strings.Contains(err.Error(), "is unknown") && strings.Contains(r.pattern, "/v1/") {
				t.Errorf("%s: %v", r.pattern, err)
			}
		}
	}
	sameSet(t, readDescription(t).outlines(), served)
}

func (d description) fields(schema string) []string {
	s := d.Components.Schemas[schema]
	names := slices.Collect(maps.Keys(s.Properties))
	for _, part := range s.AllOf {
		names = append(names, d.fields(path.Base(part.Ref))...)
	}
	return names
}

func TestOpenAPIListsExactlyTheFieldsOfReplies(t *testing.T) {
	d := readDescription(t)
	var described, actual []string
	for schema := range d.Components.Schemas {
		for _, name := range d.fields(schema) {
			described = append(described, schema+"."+name)
		}
	}
	replies := reflect.TypeFor[func(
		Error, Status, Ring, Election, Table, Health, Receipt, Entry, Entries, Item, Event, Outcome, node.Trace, Announcement, Peer, Peers,
		NameRecord, Reach, Message, Stats, Load, Name, Names, Found, Share, Shares, Fetched, Listing, ListEntry,
	)]()
	for reply := range replies.Ins() {
		for _, field := range reflect.VisibleFields(reply) {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
				actual = append(actual, reply.Name()+"."+name)
			}
		}
	}
	sameSet(t, described, actual)
}
