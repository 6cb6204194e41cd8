package transport

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestThePlanNamesTheTestsThatExist(t *testing.T) {
	project := os.DirFS("../..")
	plan, err := fs.ReadFile(project, "docs/test-plan.md")
	require.NoError(t, err)
	planned := map[string]bool{t.Name(): true}
	for _, name := range regexp.MustCompile(`\bTest[A-Z]\w*`).FindAllString(string(plan), -1) {
		planned[name] = true
	}

	declaration := regexp.MustCompile(`(?m)^func (Test\w+)\(`)
	require.NoError(t, fs.WalkDir(project, ".", func(file string, _ fs.DirEntry, err error) error {
		if file == "build" { // installed tools
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(file, "_test.go") {
			return err
		}
		source, err := fs.ReadFile(project, file)
		for _, match := range declaration.FindAllStringSubmatch(string(source), -1) {
			if _, named := planned[match[1]]; named {
				planned[match[1]] = false
			} else if path.Dir(file) == "tb/transport" {
				t.Errorf("the plan lacks %s", match[1])
			}
		}
		return err
	}))
	for name, missing := range planned {
		assert.False(t, missing, "the plan names %s, which does not exist", name)
	}
}
