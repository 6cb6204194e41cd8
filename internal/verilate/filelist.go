package verilate

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// lists is what a reader has learnt from file lists.
type lists struct {
	searchDirs, libraryDirs, librarySuffixes []string
	// bases are the folders that their paths start from.
	bases []string
	// seen holds the lists themselves. Each is read once, so they may name each other.
	seen []any
	// lenient passes over listed files that are gone.
	lenient bool
}

// An item is an option with its value, or a file with no option.
type item struct {
	option, value string
	line          int
}

// readList reads a file list. Tools differ in where its relative paths start,
// so it takes the first of bases under which the most of them exist.
func (r *reader) readList(list string, bases []string) error {
	id, err := r.identify(list)
	if err != nil || slices.Contains(r.seen, id) {
		return err
	}
	r.seen = append(r.seen, id)
	text, err := r.readText(list)
	if err != nil {
		return err
	}
	items, err := parseList(string(text))
	if err != nil {
		return fmt.Errorf("%s:%w", list, err)
	}
	existing := func(base string) (count int) {
		for _, it := range items {
			if _, err := fs.Stat(r.tree, within(base, it.value)); err == nil {
				count++
			}
		}
		return count
	}
	base := bases[0]
	if len(bases) > 1 {
		base = slices.MaxFunc(bases, func(a, b string) int { return existing(a) - existing(b) })
	}
	r.bases = append(r.bases, base)
	for _, it := range items {
		if err := r.obey(it, base); err != nil && (!r.lenient || !errors.Is(err, fs.ErrNotExist)) {
			return fmt.Errorf("%s:%d: %w", list, it.line, err)
		}
	}
	return nil
}

// otherLanguages are a testbench's C, VHDL and scripts.
var otherLanguages = regexp.MustCompile(`\.(c|cc|cpp|cxx|h|hpp|o|a|so|vhd|vhdl|tcl|xdc|sdc)$`)

func (r *reader) obey(it item, base string) (err error) {
	file := within(base, it.value)
	switch it.option {
	case "":
		if filepath.Ext(file) == ".f" {
			return r.obey(item{option: "-f", value: it.value}, base)
		}
		if !otherLanguages.MatchString(file) {
			_, err = r.add(file, listed)
		}
	case "-v":
		_, err = r.add(file, library)
	case "-f":
		err = r.readList(file, []string{base, dirOf(file), "."})
	case "-F":
		err = r.readList(file, []string{dirOf(file)})
	case "-y":
		r.libraryDirs, r.searchDirs = append(r.libraryDirs, file), append(r.searchDirs, file)
	case "+incdir+":
		r.searchDirs = append(r.searchDirs, file)
	case "+libext+":
		r.librarySuffixes = append(r.librarySuffixes, it.value)
	case "+define+":
		r.defines, err = append(r.defines, it.value), checkDefine(it.value)
	}
	return err
}

// readLibraries reads the folders of -y, where a file counts only for the module that it is named after.
func (r *reader) readLibraries() error {
	for _, dir := range r.libraryDirs {
		for _, file := range r.filesIn(dir) {
			suffix := filepath.Ext(file)
			if !isUnit(file) && !slices.Contains(r.librarySuffixes, suffix) {
				continue
			}
			added, err := r.add(file, header)
			if err != nil {
				return err
			}
			if added.declares(strings.TrimSuffix(filepath.Base(file), suffix)) {
				added.role = min(added.role, library)
			}
		}
	}
	return nil
}

var (
	// listWord matches a comment, or in its group a word with any quoted parts.
	listWord = regexp.MustCompile(`(?s:/\*.*?\*/)|(?://|#).*|\\\n|((?:"[^"\n]*"|\S)+)`)
	// gluedComment leaves the doubled slash of a path alone.
	gluedComment = regexp.MustCompile(`(?m)(\.s?vh?|\.f)//.*$`)
	variable     = regexp.MustCompile(`\$(?:\w+|\{\w+\}|\(\w+\))`)
	plusOption   = regexp.MustCompile(`^\+(?:incdir|define|libext)\+`)
	// Options of other simulators that cannot change the design, without and with a value.
	harmless = regexp.MustCompile(`^(?:--?(?:sv|sverilog|sv20\d\d|v2k|full64|64bit|quiet|assert|timing|no-timing|trace[\w-]*|W[\w-]+|timescale=.*|debug[\w+]*)` +
		`|\+(?:v2k|sv|librescan|notimingchecks?|nospecify|systemverilogext\+.*|acc.*))$`)
	harmlessWithValue = regexp.MustCompile(`^--?(?:top|top-module|timescale|work|l)$`)
	synonyms          = map[string]string{
		"-f": "-f", "-F": "-F", "-v": "-v", "-y": "-y", "-incdir": "+incdir+", "-I": "+incdir+", "-define": "+define+", "-D": "+define+",
	}
)

// parseList returns errors that start with a line number.
func parseList(text string) (items []item, err error) {
	words, err := splitList(gluedComment.ReplaceAllString(text, "$1"))
	for i := 0; i < len(words); i++ {
		word, line := words[i].value, words[i].line
		option := plusOption.FindString(word)
		switch {
		case option != "":
			for value := range strings.SplitSeq(word[len(option):], "+") {
				if value != "" {
					items = append(items, item{option, value, line})
				}
			}
		case synonyms[word] != "" || harmlessWithValue.MatchString(word):
			if i++; i == len(words) {
				return nil, fmt.Errorf("%d: %s needs a value", line, word)
			}
			if synonyms[word] != "" {
				items = append(items, item{synonyms[word], words[i].value, line})
			}
		case harmless.MatchString(word):
		case strings.HasPrefix(word, "-I"), strings.HasPrefix(word, "-D"):
			items = append(items, item{synonyms[word[:2]], word[2:], line})
		case word[0] == '-' || word[0] == '+':
			return nil, fmt.Errorf("%d: unknown option %s; a list may have files, -f, -F, -v, -y, +incdir+, +define+ and +libext+, "+
				"and --param sets parameters", line, word)
		default:
			items = append(items, words[i])
		}
	}
	return items, err
}

// splitList drops comments and quotes, and fills in environment variables.
func splitList(text string) (words []item, err error) {
	line, counted := 1, 0
	for _, match := range listWord.FindAllStringSubmatchIndex(text, -1) {
		if match[2] < 0 {
			continue
		}
		line, counted = line+strings.Count(text[counted:match[2]], "\n"), match[2]
		word := text[match[2]:match[3]]
		isDefine := strings.HasPrefix(word, "+define+") || strings.HasPrefix(word, "-D")
		word = variable.ReplaceAllStringFunc(word, func(written string) string {
			name := strings.Trim(written, "${}()")
			value, set := os.LookupEnv(name)
			if set {
				return value
			}
			if !isDefine { // which may call $clog2
				err = fmt.Errorf("%d: the environment variable %s is not set", line, name)
			}
			return written
		})
		if err != nil {
			return nil, err
		}
		if isDefine { // A macro's quotes make it a string.
			word = strings.ReplaceAll(word, `\"`, `"`)
		} else {
			word = strings.ReplaceAll(word, `"`, "")
		}
		if word != "" {
			words = append(words, item{value: word, line: line})
		}
	}
	return words, nil
}
