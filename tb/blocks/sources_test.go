package blocks

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/hcasim/hcasim/rtl"
)

func TestBadParametersAreRefusedByName(t *testing.T) {
	for _, settings := range [][]string{
		{"DATA_WIDTH=32"},
		{"DATA_WIDTH=96", "NUM_QPS=1000", "NUM_CQS=65536", "NUM_MRS=2", "IMMEDIATE=2", `RAM_STYLE="fast"`},
	} {
		arguments := []string{"--lint-only", "--top-module", "hca_top", "-F", "../../rtl/hca.f"}
		for _, setting := range settings {
			arguments = append(arguments, "-G"+setting)
		}
		output, err := exec.CommandContext(t.Context(), "verilator", arguments...).CombinedOutput()
		require.Error(t, err)
		for _, setting := range settings {
			name, _, _ := strings.Cut(setting, "=")
			assert.Regexp(t, `(?m)^%.*: `+name+` .*must be`, string(output))
		}
	}
}

func TestTheCoreFileHasTheSourcesAndParameters(t *testing.T) {
	read := func(name string) []byte {
		text, err := rtl.Sources.ReadFile(name)
		require.NoError(t, err)
		return text
	}
	var core struct {
		Filesets map[string]struct{ Files []string }
		Targets  map[string]struct{ Parameters []string }
	}
	require.NoError(t, yaml.Unmarshal(read("hca.core"), &core))
	assert.Equal(t, regexp.MustCompile(`(?m)^\S+\.sv$`).FindAllString(string(read("hca.f")), -1), core.Filesets["rtl"].Files)

	var parameters []string
	for _, match := range regexp.MustCompile(`parameter \w+ (\w+) =`).FindAllSubmatch(read("hca_top.sv"), -1) {
		parameters = append(parameters, string(match[1]))
	}
	assert.Equal(t, parameters, core.Targets["lint"].Parameters)
}
