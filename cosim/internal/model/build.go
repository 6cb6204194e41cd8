package model

import (
	"context"
	"embed"
	"io"
	"io/fs"
	"path"

	"github.com/hcasim/hcasim/internal/verilate"
)

//go:embed abi.h cxx
var harness embed.FS

// Top is the module that a model holds.
const Top = "hca_top"

// Variant chooses among the builds of one RTL.
type Variant struct {
	Params                map[string]int
	Wave, Coverage, Quick bool
}

// Library is a built model.
type Library struct {
	path    string
	sources verilate.Sources
}

// Build finds the library in the cache, or builds it and says so in log.
func Build(ctx context.Context, sources verilate.Sources, variant Variant, log io.Writer) (Library, error) {
	spec := verilate.Spec{
		Sources: sources, Top: Top, Params: variant.Params, Extra: map[string][]byte{},
		// In the model's own files, it would come before the precompiled header of later Verilators.
		RuntimeFlags: "-include hooks.h",
		Edits:        generatedEdits,
		Shared:       true, Quick: variant.Quick, Log: log,
		// A waveform and a count of lines are to be Verilator's own.
		Sparse: !variant.Quick && !variant.Wave && !variant.Coverage,
	}
	if variant.Wave {
		spec.Flags = append(spec.Flags, "--trace-fst", "--trace-structs", "--no-trace-params", "-LDFLAGS", "-Wl,--wrap=tmpfile,--wrap=fopen")
	}
	if variant.Coverage {
		spec.Flags = append(spec.Flags, "--coverage-line", "--coverage-user")
	}
	err := fs.WalkDir(harness, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			spec.Extra[path.Base(name)], err = harness.ReadFile(name)
		}
		return err
	})
	if err != nil {
		return Library{}, err
	}
	file, err := verilate.Build(ctx, spec)
	return Library{file, sources}, err
}
