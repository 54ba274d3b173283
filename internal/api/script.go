package api

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ringkad/ringkad/node"
)

// maxLine holds the largest value with every byte escaped.
const maxLine = 512 << 10

// scriptLine is a line of a batch that is not blank.
type scriptLine struct {
	number int
	op     node.Op
	err    error
}

// readScript yields the operations of a batch. If reading fails, that is the last line's error.
func readScript(r io.Reader) iter.Seq[scriptLine] {
	return func(yield func(scriptLine) bool) {
		reader := bufio.NewReaderSize(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxLine+1)
		for number, more := 1, true; more; number++ {
			line := scriptLine{number: number}
			text, err := reader.ReadSlice('\n')
			for errors.Is(err, bufio.ErrBufferFull) {
				line.err = fmt.Errorf("it is longer than %d KiB", maxLine>>10)
				_, err = reader.ReadSlice('\n')
			}
			// Files that were joined each bring their own byte-order mark.
			text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff")))
			if more = err == nil; !more && !errors.Is(err, io.EOF) {
				line.err = fmt.Errorf("the input broke off: %w", err)
			} else if line.err == nil && len(text) == 0 {
				continue
			} else if line.err == nil {
				line.op, line.err = parseOp(text)
			}
			if !yield(line) {
				return
			}
		}
	}
}

// fields is one line's object. Taking a field removes it, so what is left is unknown.
type fields struct {
	values map[string]json.RawMessage
	err    error
}

func parseOp(text []byte) (op node.Op, err error) {
	f, err := splitFields(text)
	if err != nil {
		return op, err
	}
	verb, _ := f.text("op")
	op.Verb = node.Verb(strings.ToLower(strings.TrimSpace(verb)))
	op.Key, op.Subkey, op.Value = string(f.bytes("key")), string(f.bytes("subkey")), f.bytes("value")
	op.ID, _ = f.text("id")
	op.TTL, op.By, op.CID = parseField(f, "ttl", ParseTTL), parseField(f, "by", ParsePeer), parseField(f, "cid", ParseCID)
	amount, hasAmount := f.take("n")
	if hasAmount {
		// Tables export whole numbers as 7.0. In quotes, "7.000" may be seven thousand, and is refused.
		if whole, fraction, _ := bytes.Cut(amount, []byte(".")); len(bytes.Trim(fraction, "0")) == 0 {
			amount = whole
		}
		op.N, err = ParseAmount(strings.Trim(string(amount), `"`))
	}
	if op.Verb == node.Provide && !op.CID.Defined() {
		op.CID, err = ParseCID(op.Key)
		op.Key = ""
	}
	for name := range f.values {
		return op, fmt.Errorf("the field %.40q is unknown", name)
	}
	switch {
	case f.err != nil || err != nil:
		return op, cmp.Or(f.err, err)
	case op.Verb == "":
		return op, errors.New(`it has no "op"`)
	case op.Verb == node.Put && op.Value == nil:
		return op, errors.New(`put needs "value" or "value_base64"`)
	case op.Verb == node.Add && !hasAmount:
		return op, errors.New(`add needs "n"`)
	}
	return op, op.Check()
}

func splitFields(text []byte) (*fields, error) {
	const example = `a right one is {"op": "put", "key": "greeting", "value": "hello"}`
	// The decoder would put U+FFFD in their place, and so store something else.
	if !utf8.Valid(text) || slices.Contains(text, 0) {
		return nil, errors.New("it is not UTF-8, nor UTF-16 with a byte-order mark; save the file as UTF-8")
	}
	if text[0] != '{' {
		return nil, errors.New("it is not a JSON object on one line; " + example)
	}
	if !json.Valid(text) {
		return nil, fmt.Errorf("it is not one JSON object (%w); %s", json.Unmarshal(text, new(struct{})), example)
	}
	// Decoding into a map would let the last of two fields with one name win.
	f, decoder := &fields{values: map[string]json.RawMessage{}}, json.NewDecoder(bytes.NewReader(text))
	for _, _ = decoder.Token(); decoder.More(); { // valid text cannot fail
		var value json.RawMessage
		token, _ := decoder.Token()
		name, _ := token.(string)
		if _ = decoder.Decode(&value); f.values[name] != nil {
			return nil, fmt.Errorf("the field %.40q is given twice", name)
		}
		f.values[name] = value
	}
	return f, nil
}

// take treats null as absent, which is how tables are exported.
func (f *fields) take(name string) (json.RawMessage, bool) {
	raw := f.values[name]
	delete(f.values, name)
	return raw, raw != nil && string(raw) != "null"
}

func (f *fields) text(name string) (text string, given bool) {
	raw, given := f.take(name)
	if given && json.Unmarshal(raw, &text) != nil {
		f.err = cmp.Or(f.err, fmt.Errorf("%q must be a string, in quotes, and not %.40s", name, raw))
	}
	// The decoder turns half of a surrogate pair into U+FFFD, so two keys could become one.
	if n := strings.Count(text, "\ufffd"); n > 0 && n > bytes.Count(raw, []byte("\ufffd"))+bytes.Count(bytes.ToLower(raw), []byte(`\ufffd`)) {
		f.err = cmp.Or(f.err, fmt.Errorf("%q has an escape that is no character; give such bytes in base64", name))
	}
	return text, given
}

// bytes returns nil if the field is there in neither form.
func (f *fields) bytes(name string) []byte {
	plain, isPlain := f.text(name)
	encoded, isEncoded := f.text(name + "_base64")
	switch {
	case isPlain && isEncoded:
		f.err = cmp.Or(f.err, fmt.Errorf("it has both %q and %q", name, name+"_base64"))
	case isPlain:
		return append([]byte{}, plain...)
	case isEncoded:
		b, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "=\r\n"))
		if err != nil {
			f.err = cmp.Or(f.err, fmt.Errorf("%q is not base64: %w", name+"_base64", err))
		}
		return b
	}
	return nil
}

func parseField[T any](f *fields, name string, parse func(string) (T, error)) (value T) {
	if raw, given := f.take(name); given {
		text, err := strconv.Unquote(string(raw))
		if err != nil {
			text = string(raw) // the parser then shows the right form
		}
		value, err = parse(text)
		f.err = cmp.Or(f.err, err)
	}
	return value
}
