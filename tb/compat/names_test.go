//go:build compat

package compat

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/internal/testcmd"
)

const module = "github.com/hcasim/hcasim"

func TestExportedGoNamesStay(t *testing.T) {
	eachRelease(t, func(t *testing.T, release, today tree) {
		exports := filepath.Join(t.TempDir(), "exports")
		release.run(t, "apidiff", "-m", "-w", exports, module)
		var changes []string
		for line := range strings.Lines(today.run(t, "apidiff", "-m", "-incompatible", exports, module)) {
			// That package exported nothing: it only held the C library's sources.
			if !strings.HasPrefix(line, "Ignoring internal package") && line != "- package "+module+"/driver/libibverbs: removed\n" {
				changes = append(changes, line)
			}
		}
		assert.Empty(t, changes)
	})
}

// found returns the first group of each match, with its white space folded. There must be some.
func found(t *testing.T, pattern, text string) (groups []string) {
	t.Helper()
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		groups = append(groups, strings.Join(strings.Fields(match[1]), " "))
	}
	require.NotEmpty(t, groups, "matches of %s", pattern)
	return groups
}

func TestCommandsAndFlagsStay(t *testing.T) {
	eachRelease(t, func(t *testing.T, release, today tree) {
		for _, command := range found(t, `(?m)^  ([a-z]+)  +[A-Z]`, release.run(t, release.hcasim, "--help")) {
			flags := func(tr tree) []string {
				return found(t, `(?m)^ +((?:-\w, )?--[\w-]+)`, tr.run(t, tr.hcasim, command, "--help"))
			}
			assert.Subset(t, flags(today), flags(release), "hcasim %s", command)
		}
	})
}

func TestPortsAndParametersStay(t *testing.T) {
	eachRelease(t, func(t *testing.T, release, today tree) {
		header := func(tr tree, pattern string) []string {
			source, err := os.ReadFile(tr.path("rtl", "hca_top.sv"))
			require.NoError(t, err)
			return found(t, pattern, string(source))
		}
		const ports, parameters = `(?m)^ *((?:input|output) [^,/\n]*)`, `\bparameter\b[^=]*?(\w+) *=`
		assert.ElementsMatch(t, header(release, ports), header(today, ports))
		assert.Subset(t, header(today, parameters), header(release, parameters))
	})
}

func TestJSONKeysStay(t *testing.T) {
	eachRelease(t, func(t *testing.T, release, today tree) {
		for _, words := range [][]string{
			{"info", "--json"},
			{"run", "--json", release.path("scenarios", "tour.yaml"), release.path("scenarios", "access-error.yaml")},
		} {
			keys := func(tr tree) []string {
				var output strings.Builder
				command := testcmd.New(t, append([]string{tr.hcasim}, words...)...)
				command.Stdout = &output
				command.Succeed()
				var value any
				require.NoError(t, json.Unmarshal([]byte(output.String()), &value))
				return slices.Compact(slices.Sorted(slices.Values(keyPaths("", value))))
			}
			assert.Subset(t, keys(today), keys(release), "hcasim %s", words[0])
		}
	})
}

func keyPaths(prefix string, value any) []string {
	paths := []string{prefix}
	switch value := value.(type) {
	case map[string]any:
		for key, member := range value {
			paths = append(paths, keyPaths(prefix+"."+key, member)...)
		}
	case []any:
		for _, element := range value {
			paths = append(paths, keyPaths(prefix+"[]", element)...)
		}
	}
	return paths
}
