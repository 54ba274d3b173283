package api

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"

	"github.com/ringkad/ringkad/node"
)

const cleanScript = `{"op": "put", "key": "grüße", "value": "世界 🙂", "ttl": "1h"}
{"op": "put", "key_base64": "/w==", "subkey": "s", "value_base64": ""}
{"op": "add", "key": "hits", "n": -9007199254740993, "id": "a"}
{"op": "provide", "key": "bafkreifjjcie6lypi6ny7amxnfftagclbuxndqonfipmb64f2km2devei4"}
`

func describeScript(r io.Reader) (lines []string) {
	for line := range readScript(r) {
		lines = append(lines, fmt.Sprintf("%#v %v", line.op, line.err))
	}
	return lines
}

func TestScriptsAsPeopleSaveThem(t *testing.T) {
	want := describeScript(strings.NewReader(cleanScript))
	if all := strings.Join(want, ""); strings.Count(all, "} <nil>") != 4 || !strings.Contains(all, "-9007199254740993") {
		t.Fatal(want)
	}
	crlf := strings.ReplaceAll(cleanScript, "\n", "\r\n")
	little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(cleanScript)
	for name, script := range map[string]string{
		"UTF-8 mark": "\ufeff" + cleanScript, "UTF-16 LE": little, "UTF-16 BE": big, "CRLF": crlf,
		"blank lines": "\n" + strings.ReplaceAll(cleanScript, "\n", " \n\t\n"), "no final newline": strings.TrimSpace(cleanScript),
		"a point":      strings.Replace(cleanScript, "993,", "993.0,", 1),
		"joined files": strings.ReplaceAll(cleanScript, "\n", "\n\ufeff"), "nulls": strings.ReplaceAll(cleanScript, "}", `, "by": null}`),
	} {
		if got := describeScript(iotest.OneByteReader(strings.NewReader(script))); !slices.Equal(got, want) {
			t.Errorf("%s: %q", name, got)
		}
	}
}

func TestBadLinesNameTheirCause(t *testing.T) {
	put := func(size int) string {
		return `{"op":"put","key":"k","value":"` + strings.Repeat(`\u0000`, size) + `"}`
	}
	for text, cause := range map[string]string{
		`[{"op": "get", "key": "k"}]`: "not a JSON object", `{"op": "get", "key": "k"},`: "not one JSON object", `{"key": "k"}`: `no "op"`,
		`{"op": "swap", "key": "k"}`: "not put, get", `{"op": "get"}`: "key is empty", `{"op": "put", "key": "k"}`: `needs "value"`,
		`{"op": "put", "key": "k", "value": "v", "tll": "1h"}`: `"tll" is unknown`, `{"op": "put", "key": "k", "value": "v", "ttl": 60}`: "90s",
		`{"op": "put", "key": "k", "value": "v", "value_base64": ""}`: "both", `{"op": "put", "key": "k", "value_base64": "*"}`: "not base64",
		`{"op": "put", "key": 7, "value": "v"}`: "must be a string", `{"op": "get", "key": "k", "value": ""}`: "takes no value",
		`{"op": "add", "key": "k"}`: `needs "n"`, `{"op": "add", "key": "k", "n": 1.5}`: "whole number",
		`{"op": "add", "key": "k", "n": 9223372036854775808}`: "64 bits", `{"op": "provide", "key": "k"}`: "not a CID",
		`{"op": "get", "key": "\udc80"}`:          "no character",
		`{"op": "add", "key": "k", "n": "7.000"}`: "whole number", `{"op": "get", "key": "a", "key": "b"}`: `"key" is given twice`,
		"{\"op\": \"get\", \"key\": \"gr\xfc\xdfe\"}": "not UTF-8", put(node.MaxValue + 1): "64 KiB", put(maxLine): "longer than",
	} {
		lines := slices.Collect(readScript(strings.NewReader("\n" + text + "\n" + put(node.MaxValue))))
		if len(lines) != 2 || lines[0].number != 2 || !strings.Contains(fmt.Sprint(lines[0].err), cause) || lines[1].number != 3 || lines[1].err != nil {
			t.Errorf("%.60s: %v", text, lines[0].err)
		}
	}
}

func TestALineThatBreaksOffIsNotRun(t *testing.T) {
	cut := io.MultiReader(strings.NewReader(`{"op": "del", "key": "k"}`), iotest.ErrReader(io.ErrUnexpectedEOF))
	if lines := slices.Collect(readScript(cut)); len(lines) != 1 || !errors.Is(lines[0].err, io.ErrUnexpectedEOF) {
		t.Fatal(lines)
	}
}

func FuzzScript(f *testing.F) {
	f.Add(cleanScript)
	f.Add("\xff\xfe{\x00")
	f.Fuzz(func(t *testing.T, script string) {
		last := 0
		for line := range readScript(strings.NewReader(script)) {
			if line.number <= last || line.err == nil && line.op.Check() != nil {
				t.Fatalf("line %d, after %d: %+v", line.number, last, line.op)
			}
			last = line.number
		}
	})
}
