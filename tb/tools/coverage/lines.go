package main

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// A point is a block or branch that Verilator counts, in any instance and build.
type point struct {
	file         string // without its directory, which differs from build to build
	line         int
	column, what string
	// spans lists the lines of its statements, such as "10,12-14".
	spans string
	// instance is set for a cover statement, which counts apart in each, and is no line.
	instance string
}

// points holds how often each was reached.
type points map[point]uint64

// read adds a file that Verilator has written. A point's line is
// C '\1key\2value\1key\2value...' count.
func (p points) read(r io.Reader) error {
	lines := bufio.NewScanner(r)
	for lines.Scan() {
		text, isPoint := strings.CutPrefix(lines.Text(), "C '")
		if !isPoint {
			continue
		}
		fields, digits, _ := strings.Cut(text, "' ")
		count, err := strconv.ParseUint(digits, 10, 64)
		var at point
		var page, instance string
		for field := range strings.SplitSeq(fields, "\x01") {
			switch key, value, _ := strings.Cut(field, "\x02"); key {
			case "f":
				at.file = path.Base(value)
			case "l":
				at.line, _ = strconv.Atoi(value) // 0 is refused below
			case "n":
				at.column = value
			case "o":
				at.what = value
			case "S":
				at.spans = value
			case "page":
				page = value
			case "h":
				instance = value
			}
		}
		if strings.HasPrefix(page, "v_user/") {
			at.instance = instance
		}
		if err != nil || at.line <= 0 {
			return fmt.Errorf("not a coverage point: %q", lines.Text())
		}
		p[at] += count
	}
	return lines.Err()
}

// eachRun reads the files that simulations have left in a directory.
func eachRun(dir string, use func(points)) error {
	names, err := fs.Glob(os.DirFS(dir), "*.dat")
	for _, name := range names {
		text, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		run := points{}
		if err := run.read(bytes.NewReader(text)); err != nil {
			return fmt.Errorf("%s: %w", filepath.Join(dir, name), err)
		}
		use(run)
	}
	return err
}

func (p points) add(run points) {
	for at, count := range run {
		p[at] += count
	}
}

func (at point) lines() []int {
	lines := []int{at.line}
	for span := range strings.SplitSeq(at.spans, ",") {
		from, to, _ := strings.Cut(span, "-")
		first, _ := strconv.Atoi(from)
		last, _ := strconv.Atoi(cmp.Or(to, from))
		for line := max(first, 1); line <= last; line++ {
			lines = append(lines, line)
		}
	}
	return lines
}

// byLine gives each line of each file the count of its least reached point, so
// a line is covered only if all its branches are.
func (p points) byLine() map[string]map[int]uint64 {
	files := map[string]map[int]uint64{}
	for at, count := range p {
		if at.instance != "" {
			continue
		}
		if files[at.file] == nil {
			files[at.file] = map[int]uint64{}
		}
		for _, line := range at.lines() {
			if least, seen := files[at.file][line]; !seen || count < least {
				files[at.file][line] = count
			}
		}
	}
	return files
}

// reportLines prints each source's coverage and missed lines, writes the same
// for lcov, and returns the totals.
func (p points) reportLines(rtl fs.FS, report, lcov io.Writer) (covered, total int, err error) {
	files := p.byLine()
	err = fs.WalkDir(rtl, ".", func(name string, _ fs.DirEntry, err error) error {
		counts := files[path.Base(name)]
		if err != nil || counts == nil {
			return err
		}
		fmt.Fprintf(lcov, "SF:rtl/%s\n", name)
		var missed []string
		for _, line := range slices.Sorted(maps.Keys(counts)) {
			fmt.Fprintf(lcov, "DA:%d,%d\n", line, counts[line])
			if counts[line] == 0 {
				missed = append(missed, strconv.Itoa(line))
			}
		}
		fmt.Fprintln(lcov, "end_of_record")
		row := fmt.Sprintf("%-44s %4d of %4d", "rtl/"+name, len(counts)-len(missed), len(counts))
		if len(missed) > 0 {
			row += "  missed: " + strings.Join(missed, " ")
		}
		fmt.Fprintln(report, row)
		covered, total = covered+len(counts)-len(missed), total+len(counts)
		return nil
	})
	return covered, total, err
}
