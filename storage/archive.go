package storage

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// A backup is a line with its format, then keys and values, each behind four bytes
// of length, then an empty key, then the SHA-256 of all that.
const (
	archiveMagic = "ringkad backup "
	// fileSpace starts the keys that name a file of the data folder, not a row.
	fileSpace = "/"

	maxArchiveKey   = 32 << 10
	maxArchiveValue = 9 << 20 // a note, and its envelope
	archiveBuffer   = 256 << 10
)

// ErrBadBackup means that a backup is cut short or damaged, or is none.
var ErrBadBackup = errors.New("this is not a whole ringkad backup")

// writeArchive writes the pairs that fill adds. If that fails, the archive gets no end.
func writeArchive(w io.Writer, fill func(add func(key string, value []byte) error) error) error {
	sum := sha256.New()
	out := bufio.NewWriterSize(io.MultiWriter(w, sum), archiveBuffer)
	// The buffer keeps its first error, and returns it from every later call.
	field := func(b []byte) error {
		_, _ = out.Write(binary.BigEndian.AppendUint32(out.AvailableBuffer(), uint32(len(b))))
		_, err := out.Write(b)
		return err
	}
	fmt.Fprintf(out, "%s%d\n", archiveMagic, FormatVersion)
	if err := fill(func(key string, value []byte) error {
		_ = field([]byte(key))
		return field(value)
	}); err != nil {
		return err
	}
	_ = field(nil)
	if err := out.Flush(); err != nil {
		return err
	}
	_, err := w.Write(sum.Sum(nil))
	return err
}

// readArchive visits an archive's pairs. They can be trusted only once it has returned nil.
func readArchive(r io.Reader, visit func(key string, value []byte) error) error {
	in, sum := bufio.NewReaderSize(r, archiveBuffer), sha256.New()
	summed := io.TeeReader(in, sum)
	line, err := in.ReadSlice('\n')
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull) {
		return cutShort(err)
	} else if err := checkArchiveFormat(string(line)); err != nil {
		return err
	}
	for sum.Write(line); ; {
		key, err := readField(summed, maxArchiveKey)
		if err != nil {
			return err
		} else if len(key) == 0 {
			return checkArchiveEnd(in, sum.Sum(nil))
		}
		value, err := readField(summed, maxArchiveValue)
		if err == nil {
			err = visit(string(key), value)
		}
		if err != nil {
			return err
		}
	}
}

func checkArchiveFormat(line string) error {
	number, ours := strings.CutPrefix(line, archiveMagic)
	switch version, err := strconv.Atoi(strings.TrimSuffix(number, "\n")); {
	case !ours || err != nil || version < 1:
		return fmt.Errorf("%w: it does not start like one", ErrBadBackup)
	case version > FormatVersion:
		return fmt.Errorf("%w: the backup has format %d and this ringkad reads format %d; upgrade ringkad", ErrLaterFormat, version, FormatVersion)
	}
	return nil
}

func readField(r io.Reader, limit uint32) ([]byte, error) {
	var length [4]byte
	if _, err := io.ReadFull(r, length[:]); err != nil {
		return nil, cutShort(err)
	}
	n := binary.BigEndian.Uint32(length[:])
	if n > limit {
		return nil, fmt.Errorf("%w: it is damaged, with a row of %s", ErrBadBackup, size(int64(n)))
	}
	b := make([]byte, n)
	_, err := io.ReadFull(r, b)
	return b, cutShort(err)
}

func checkArchiveEnd(r io.Reader, sum []byte) error {
	switch end, err := io.ReadAll(io.LimitReader(r, int64(len(sum))+1)); {
	case err != nil:
		return cutShort(err)
	case len(end) < len(sum):
		return cutShort(io.EOF)
	case !bytes.Equal(end, sum):
		return fmt.Errorf("%w: it is damaged, and does not end in its checksum", ErrBadBackup)
	}
	return nil
}

func cutShort(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w: it is cut short", ErrBadBackup)
	}
	return err
}
