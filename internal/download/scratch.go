package download

import (
	"bufio"
	"os"
	"path/filepath"
	"syscall"

	"github.com/ipfs/go-cid"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/ringkad/ringkad/internal/unixfs"
	"github.com/ringkad/ringkad/protocol"
	"github.com/ringkad/ringkad/storage"
)

// scratch is a file of the blocks that are no plain range of the output: folders,
// and the first and inner blocks of files. Each is a frame of its CID and its
// bytes. A nil scratch keeps nothing.
type scratch struct {
	file    *os.File
	size    int64
	checkAt int64 // the size at which to look at the disk again
	blocks  map[cid.Cid]extent
}

type extent struct{ offset, size int64 }

// readScratch takes what an earlier try left, up to where it is torn.
func readScratch(file *os.File) *scratch {
	s := &scratch{file: file, checkAt: diskMargin / 8, blocks: map[cid.Cid]extent{}}
	for r := bufio.NewReader(file); ; {
		frame, err := protocol.ReadFrame(r, 2*unixfs.MaxBlock)
		n, c, cidErr := cid.CidFromBytes(frame)
		if err != nil || cidErr != nil {
			return s
		}
		s.note(c, len(frame), len(frame)-n)
	}
}

func (s *scratch) note(c cid.Cid, frame, block int) {
	s.size += int64(protowire.SizeBytes(frame))
	s.blocks[c] = extent{s.size - int64(block), int64(block)}
}

func (s *scratch) put(c cid.Cid, block []byte) error {
	if s == nil || s.blocks[c] != (extent{}) {
		return nil
	}
	if s.size >= s.checkAt {
		if free, err := storage.FreeBytes(filepath.Dir(s.file.Name())); err == nil && free < diskMargin {
			return syscall.ENOSPC
		}
		s.checkAt = s.size + diskMargin/8
	}
	frame := append(c.Bytes(), block...)
	if _, err := s.file.WriteAt(protowire.AppendBytes(nil, frame), s.size); err != nil {
		return err
	}
	s.note(c, len(frame), len(block))
	return nil
}

// get returns nil for a block that is not there, or that a crash has spoiled.
func (s *scratch) get(c cid.Cid) []byte {
	if s == nil || s.blocks[c] == (extent{}) {
		return nil
	}
	block := make([]byte, s.blocks[c].size)
	if _, err := s.file.ReadAt(block, s.blocks[c].offset); err != nil || !unixfs.Matches(c, block) {
		delete(s.blocks, c)
		return nil
	}
	return block
}
