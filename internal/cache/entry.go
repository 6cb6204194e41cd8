package cache

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/hcasim/hcasim/internal/shortage"
)

// sumsFile has a line for each of an entry's other files.
const sumsFile = "checksums"

// Install builds a recipe's products and puts them in the folder entry, which
// appears whole or not at all.
func Install(entry string, recipe Recipe) error {
	workshop, err := newWorkshop(filepath.Dir(entry))
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(workshop.Dir) }()
	products, err := recipe(workshop)
	if err != nil {
		return err
	}
	staged := entry + ".new"
	defer func() { _ = os.RemoveAll(staged) }()
	if err := stage(staged, workshop.Dir, products); err != nil {
		return advise(err)
	}
	if err := os.RemoveAll(entry); err != nil {
		return advise(err)
	}
	return os.Rename(staged, entry)
}

func stage(dir, from string, products []string) error {
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o755)); err != nil {
		return err
	}
	var sums []byte
	for _, product := range products {
		data, err := os.ReadFile(filepath.Join(from, product))
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, filepath.Base(product)), data, 0o755); err != nil {
			return err
		}
		sums = append(sums, sumLine(filepath.Base(product), int64(len(data)), crc32.ChecksumIEEE(data))...)
	}
	return os.WriteFile(filepath.Join(dir, sumsFile), append(sums, lastLine...), 0o644)
}

// lastLine shows that the list itself has not been cut short.
const lastLine = "end\n"

func sumLine(name string, size int64, sum uint32) string {
	return fmt.Sprintf("%s %d %08x\n", name, size, sum)
}

// Whole reports whether the folder holds all that Install put there, unchanged. A crash or a
// full disk can cut a file short, and loading that would end in SIGBUS. Its error is a shortage,
// which leaves the question open.
func Whole(entry string) (bool, error) {
	err := check(entry)
	if shortage.Is(err) {
		return false, err
	}
	return err == nil, nil
}

func check(entry string) error {
	text, err := os.ReadFile(filepath.Join(entry, sumsFile))
	sums, complete := strings.CutSuffix(string(text), lastLine)
	if err != nil || !complete {
		return cmp.Or(err, io.ErrUnexpectedEOF)
	}
	for line := range strings.Lines(sums) {
		name, _, _ := strings.Cut(line, " ")
		file, err := os.Open(filepath.Join(entry, name))
		if err != nil {
			return err
		}
		sum := crc32.NewIEEE()
		size, err := io.Copy(sum, file)
		if err := errors.Join(err, file.Close()); err != nil {
			return err
		}
		if line != sumLine(name, size, sum.Sum32()) {
			return errors.New(name + " has changed")
		}
	}
	return nil
}
