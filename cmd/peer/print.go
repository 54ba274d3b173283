package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf8"

	"al.essio.dev/pkg/shellescape"
	"github.com/libp2p/go-libp2p/core/peer"
	"golang.org/x/term"
)

// show prints a result: as JSON if that was asked for, and otherwise by text.
// It reports a failure to write, such as a full disk behind a redirection.
func show[T any](c *cli, result T, text func(w io.Writer)) error {
	var b bytes.Buffer
	if c.json {
		encoder := json.NewEncoder(&b)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(result); err != nil {
			return err
		}
	} else {
		text(&b)
	}
	_, err := b.WriteTo(c.out)
	return err
}

// columns aligns the tab-separated lines that rows writes.
func columns(w io.Writer, rows func(w io.Writer)) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	rows(table)
	_ = table.Flush()
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// escape makes text from other people safe for a terminal. Lines, tabs and the
// joiners that scripts and emoji need stay as they are.
func escape(text string) string {
	var b strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if r == '\n' || r == '\t' || unicode.Is(unicode.Join_Control, r) || unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			b.WriteString(text[:size])
		} else {
			b.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		}
		text = text[size:]
	}
	return b.String()
}

// word makes text safe to print as one field of a line.
func word(text string) string {
	if text == "" || text[0] == '"' || escape(text) != text || strings.ContainsAny(text, " \t\n") {
		return strconv.Quote(text)
	}
	return text
}

func quoteForShell(text string) string { return escape(shellescape.Quote(text)) }

// short is the end of an id, since their starts are all alike.
func short(id peer.ID) string {
	text := id.String()
	return "…" + text[max(0, len(text)-6):]
}

func plural(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}

// terminalText is escape for a stream, whose characters may be cut between writes.
type terminalText struct {
	to      io.Writer
	pending []byte
}

func (t *terminalText) Write(b []byte) (int, error) {
	text := append(t.pending, b...) //nolint:gocritic // pending is set again below
	end := len(text)
	for i := max(0, end-utf8.UTFMax+1); i < len(text) && end == len(text); i++ {
		if !utf8.FullRune(text[i:]) {
			end = i
		}
	}
	t.pending = bytes.Clone(text[end:])
	_, err := io.WriteString(t.to, escape(string(text[:end])))
	return len(b), err
}

func (t *terminalText) flush() error {
	if len(t.pending) == 0 {
		return nil
	}
	_, err := io.WriteString(t.to, escape(string(t.pending)))
	return err
}
