package settings

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
)

// outcome returns the flags of a small command as text, or the error.
func outcome(file string, variables []string, args ...string) string {
	cmd := &cobra.Command{}
	set := cmd.Flags()
	peers, mode, path := set.StringSlice("peers", nil, ""), set.String("mode", "auto", ""), set.String("key-file", "", "")
	alone, count := set.Bool("alone", false, ""), set.Int("count", 0, "")
	cmd.MarkFlagsMutuallyExclusive("alone", "peers")
	parseErr := set.Parse(args)
	flags := Over(set, func() error {
		if *mode == "fast" {
			return fmt.Errorf("there is no mode %q", *mode)
		}
		return nil
	})
	fromEnvironment, unknown := flags.Environment(variables)
	var fromFile []Setting
	document, err := configFile().Read(strings.NewReader(file), "f")
	if err == nil {
		fromFile, err = document.settings()
	}
	if err := cmp.Or(parseErr, err, flags.Apply(fromEnvironment), flags.Apply(fromFile), flags.Check(), cmd.ValidateFlagGroups()); err != nil {
		return "error: " + err.Error()
	}
	return fmt.Sprintf("%v %s %q %v %d %v", *peers, *mode, *path, *alone, *count, unknown)
}

const clean = `# A peer.
peers:
  - /a/1
  - /b/2
mode: server
key-file: C:\temp\schlüssel.key
alone: false
count: 7
`

const cleanOutcome = `[/a/1 /b/2] server "C:\\temp\\schlüssel.key" false 7 []`

func TestFilesAsPeopleSaveAndTypeThem(t *testing.T) {
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(clean)
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	for name, file := range map[string]string{
		"clean": clean, "UTF-8 mark": "\ufeff" + clean, "CRLF": crlf, "UTF-16 LE": little, "UTF-16 BE": big,
		"no final newline": strings.TrimSpace(clean), "loose spaces": with("\n", "  \n\n", ": ", " :   "),
		"other spellings": with("key-file", "KEY_FILE", "mode", "--mode", "false", "No", "7", `"7"`),
		"commas":          with("\n  - /a/1\n  - ", " /a/1,"), "documents": "---\n" + with("count", "---\ncount") + "---\n",
		"JSON": `{"peers": ["/a/1", "/b/2"], "mode": "server", "key-file": "C:\\temp\\schlüssel.key", "count": 7}`,
	} {
		if got := outcome(file, nil); got != cleanOutcome {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestBadLinesAreNamedWithTheirCause(t *testing.T) {
	for line, cause := range map[string]string{
		"mdoe: server": `"mdoe" is unknown; the names are those of the flags: alone, count`, "help: true": "unknown",
		"mode = server": "a right line is", "mode:server": "a right line is", "\tmode: server": "a right line is", " mode: server": "a right line is",
		"[network]": "a right line is", `mode: "server`: "a right line is", "mode: *": "a right line is", "network:\n  mode: server": "no sections",
		"mode: fast": `no mode "fast"`, "mode: [a, b]": "one value", "mode:": "empty value", "peers: []": "empty value",
		"alone: maybe": "true or false", "COUNT: 2": "already set at f, line 2", "mode: gr\xfcn": "not UTF-8", `mode: "C:\temp"`: "backslashes",
	} {
		if got := outcome("# A peer.\ncount: 1\n"+line+"\nkey-file: k\n", nil); !strings.HasPrefix(got, "error: f, line 3: ") || !strings.Contains(got, cause) {
			t.Errorf("%q: %s", line, got)
		}
	}
}

func TestFlagsBeatTheEnvironmentWhichBeatsTheFile(t *testing.T) {
	const file = "peers: [a, b]\nmode: fast\ncount: 1\n"
	for _, c := range []struct{ file, variables, args, want string }{
		{file, "RINGKAD_MODE=client RINGKAD_COUNT=2 COUNT=9", "--count=3", `[a b] client "" false 3 []`},
		{file, "RINGKAD_PEERS=c,d RINGKAD_KEY_FILE=k RINGKAD_PERS=e", "--mode=server", `[c d] server "k" false 1 [RINGKAD_PERS]`},
		{file, "", "--mode=server --alone", `[] server "" true 1 []`},
		{"alone: true", "RINGKAD_ALONE=off", "", `[] auto "" false 0 []`},
		{"alone: true\npeers: a", "", "", "error: f, line 2: peers cannot go with alone"},
		{"#", "RINGKAD_MODE=fast", "", `error: RINGKAD_MODE: there is no mode "fast"`},
		{"count: 1", "", "--mode=fast", `error: there is no mode "fast"`},
		{"\r\n", "", "", "error: f, line 1: the file is empty, as after a failed copy; to set nothing, put a comment in it"},
		{"#", "RINGKAD_PEERS=", "", "error: RINGKAD_PEERS: peers has an empty value; give it one, or leave it out"},
	} {
		if got := outcome(c.file, strings.Fields(c.variables), strings.Fields(c.args)...); got != c.want {
			t.Errorf("%+v: %s", c, got)
		}
	}
}

func FuzzFile(f *testing.F) {
	f.Add(clean)
	f.Add("mode: &m server\nkey-file: *m\n---\n[")
	f.Fuzz(func(t *testing.T, file string) {
		if got := outcome(file, nil); strings.HasPrefix(got, "error: ") && !strings.HasPrefix(got, "error: f, line ") && len(file) < maxFile/2 {
			t.Fatal("no line is named:", got)
		}
	})
}
