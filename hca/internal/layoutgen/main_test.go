package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOutputsAreCurrent(t *testing.T) {
	const root = "../../.."
	files, err := generate(root)
	require.NoError(t, err)
	require.Len(t, files, 7)
	for name, want := range files {
		got, err := os.ReadFile(filepath.Join(root, name))
		require.NoError(t, err)
		assert.Equal(t, string(want), string(got), "%s is stale: run `go generate ./hca`", name)
	}
}

func TestBadDescriptionsAreRefused(t *testing.T) {
	for source, want := range map[string]string{
		`structs: [{name: s, fields: [[a, 63, ""]]}]`:                               "struct s: 63 bits are not whole",
		`structs: [{name: s, fields: [[a, 60, ""], [b, 8, ""], [c, 60, ""]]}]`:      "b, at bit 60, crosses",
		`structs: [{name: s, fields: [[a, 4, ""], [b, bytes 4, ""], [c, 28, ""]]}]`: "does not start on a byte",
		`structs: [{name: s, fields: [[a, s, ""]]}]`:                                `a has type "s"`,
		`structs: [{name: s, fields: [[a, 64, one, two]]}]`:                         "line 1: want a list of 3",
		`enums: [{name: e, bits: 1, values: [[a, 2, ""]]}]`:                         "a does not fit in 1 bits",
		`enums: [{name: e, bits: 1, values: [[a, 1, ""], [b, 1, ""]]}]`:             "a and b are both 1",
		`enums: [{name: e, bits: 1, values: [[a, 1, "", {is: odd}]]}]`:              "a is odd, which is not one of",
		`enums: [{name: e, bits: 1, values: [[a, 1, "", {was: odd}]]}]`:             "field was not found",
		`registers: [[a, 0, read, "", 2, ""], [b, 8, read, "", 1, ""]]`:             "register b: 0x8 is unaligned or overlaps",
		`registers: [[a, 0xff8, read, "", 2, ""]]`:                                  "ends beyond 0x1000",
		`registers: [[a, 0, read, s, 1, ""]]`:                                       "s is not a struct of 1 words",
		`register: []`:                                                              "field register not found",
	} {
		_, err := parse([]byte(source))
		assert.ErrorContains(t, err, want)
	}
}
