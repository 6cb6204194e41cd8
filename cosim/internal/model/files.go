package model

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// Verilator writes waveforms and coverage without a look at errors, so these are looked for before and after.

// prepareFiles names the model's files. Only the first model's waveform has the path that was asked for.
func (m *model) prepareFiles(options Options) error {
	if m.wavePath = options.WavePath; m.wavePath != "" {
		if first := m.members[0]; first != 0 {
			extension := filepath.Ext(m.wavePath)
			m.wavePath = strings.TrimSuffix(m.wavePath, extension) + "." + NodeName(first) + extension
		}
		// The writer removes whatever has the name, and seeks in what it makes.
		if info, err := os.Stat(m.wavePath); err == nil && !info.Mode().IsRegular() {
			return fmt.Errorf("waveform: %s is not a regular file", m.wavePath)
		}
		// It maps temporary files without asking whether they could grow.
		var limit syscall.Rlimit
		if syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit) == nil && limit.Cur < 256<<20 {
			return fmt.Errorf("waveform: ulimit -f must allow 256 MiB: %w", syscall.EFBIG)
		}
		if err := os.WriteFile(m.wavePath, make([]byte, blockBytes), 0o666); err != nil {
			return fmt.Errorf("waveform: %w", err)
		}
	}
	if options.CoverageDir == "" {
		return nil
	}
	if err := os.MkdirAll(options.CoverageDir, 0o777); err != nil {
		return fmt.Errorf("coverage: %w", err)
	}
	file, err := os.CreateTemp(options.CoverageDir, "coverage-*.dat")
	if err != nil {
		return fmt.Errorf("coverage: %w", err)
	}
	m.coveragePath = file.Name()
	return file.Close()
}

func (m *model) checkFiles() error {
	return cmp.Or(checkFile("waveform", m.wavePath, wholeFST), checkFile("coverage", m.coveragePath, wholeLines))
}

// blockBytes is enough to need a new block of any file system.
const blockBytes = 64 << 10

// checkFile says why a file is not whole. Writing to it once more is the way to learn that.
func checkFile(what, path string, whole func(file io.ReaderAt, size int64) bool) error {
	if path == "" {
		return nil
	}
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	size, err := file.Seek(0, io.SeekEnd)
	if err == nil && !whole(file, size) {
		_, err = file.Write(make([]byte, blockBytes))
		err = cmp.Or(err, fmt.Errorf("%s: some writes failed", path), file.Truncate(size))
	}
	if err = errors.Join(err, file.Close()); err != nil {
		return fmt.Errorf("the %s is cut short: %w", what, err)
	}
	return nil
}

// wholeFST follows the blocks, each a tag and a length. They must end with the file, and the names must be among them.
func wholeFST(file io.ReaderAt, size int64) bool {
	const tagBytes, lengthBytes = 1, 8
	named := false
	for offset := int64(0); offset != size; {
		var head [tagBytes + lengthBytes]byte
		_, err := file.ReadAt(head[:], offset)
		length := int64(binary.BigEndian.Uint64(head[tagBytes:]))
		if err != nil || length < lengthBytes || length > size-offset-tagBytes {
			return false
		}
		switch head[0] {
		case 4, 6, 7: // the hierarchy, in each of its compressions
			named = true
		}
		offset += tagBytes + length
	}
	return named
}

func wholeLines(file io.ReaderAt, size int64) bool {
	var last [1]byte
	_, err := file.ReadAt(last[:], size-1)
	return err == nil && last[0] == '\n'
}
