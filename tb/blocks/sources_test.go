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
	for _, build := range [][]string{
		{"hca_top", "DATA_WIDTH=32"},
		{"hca_shell", "DATA_WIDTH=32"},
		{"hca_shell", "CLOCK_HZ=250", "AXIL_WIDTH=16", "MAX_BURST_BYTES=96", "BUFFER_BYTES=4096", "AR_CACHE=4", "AW_CACHE=16", "AX_PROT=8"},
		{"hca_shell", "CLOCK_HZ=0", "AXIL_WIDTH=128", "MAX_BURST_BYTES=0", "BUFFER_BYTES=0"},
		{"hca_top", "DATA_WIDTH=96", "NUM_QPS=1000", "NUM_CQS=65536", "NUM_MRS=2", "IMMEDIATE=2", "GID_TABLE=2", "CONGESTION=2", `RAM_STYLE="fast"`},
	} {
		top, settings := build[0], build[1:]
		arguments := []string{"--lint-only", "--top-module", top, "-F", "../../rtl/hca.f"}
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

	for target, top := range map[string]string{"lint": "hca_top.sv", "lint_shell": "shell/hca_shell.sv"} {
		var parameters []string
		for _, match := range regexp.MustCompile(`parameter \w+ (\w+) =`).FindAllSubmatch(read(top), -1) {
			parameters = append(parameters, string(match[1]))
		}
		assert.Equal(t, parameters, core.Targets[target].Parameters)
	}
}
