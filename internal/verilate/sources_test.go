package verilate

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/rtl"
)

// A tree maps a path to its text, or to "-> TARGET" for a link.
type tree map[string]string

// enter makes the tree the working directory.
func (tr tree) enter(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, text := range tr {
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o700))
		if target, isLink := strings.CutPrefix(text, "-> "); isLink {
			require.NoError(t, os.Symlink(target, name))
		} else {
			require.NoError(t, os.WriteFile(name, []byte(text), 0o600))
		}
	}
}

// chosen returns the macros and the user's paths of the units, or the error.
func chosen(origin string, defines ...string) string {
	sources, err := ReadSources(origin, defines...)
	if err != nil {
		return err.Error()
	}
	design, err := sources.Select("top")
	if err != nil {
		return err.Error()
	}
	return sources.Locate(strings.Join(append(design.Defines, design.Units...), " "))
}

const (
	top     = "module top; fifo u(); endmodule\n"
	fifo    = "// A queue.\nmodule fifo; endmodule\n"
	guarded = "`ifndef FIFO\n`define FIFO\nmodule fifo; endmodule\n`endif\n"
	wayOut  = "; remove one, or name the files to use in a list (--rtl FILE.f)"
)

func TestFolders(t *testing.T) {
	const plain = "r/top.sv r/fifo.sv"
	for name, test := range map[string]struct {
		more tree
		want string
	}{
		"a backup beside it":   {tree{"r/fifo.orig.sv": fifo}, "fifo is defined twice, in r/fifo.orig.sv:2 and in r/fifo.sv:2" + wayOut},
		"a backup of the top":  {tree{"r/old/top.sv": top}, "top is defined twice, in r/old/top.sv:1 and in r/top.sv:1" + wayOut},
		"a backup with guards": {tree{"r/fifo.sv": guarded, "r/z/fifo.sv": guarded}, "fifo is defined twice, in r/fifo.sv:3 and in r/z/fifo.sv:3" + wayOut},
		"a backup that the list lacks": {
			tree{"r/hca.f": "fifo.sv top.sv", "r/a.sv": fifo}, "fifo is defined twice, in r/fifo.sv:2 and in r/a.sv:2" + wayOut},
		"a backup of a package": {
			tree{"r/fifo.sv": "module fifo import p::*; (); endmodule", "r/p.sv": "package p; endpackage", "r/p (1).sv": "package p; endpackage"},
			"p is defined twice, in r/p (1).sv:1 and in r/p.sv:1" + wayOut},
		"a backup of macros": {
			tree{"r/defs.sv": "`define W 8", "r/defs.old.sv": "`define W 4"}, "the macro W is defined twice, in r/defs.old.sv:1 and in r/defs.sv:1" + wayOut},
		"a backup of a header": {
			tree{"r/fifo.sv": "`include \"w.svh\"\n" + fifo, "r/inc/w.svh": "", "r/old/w.svh": ""},
			`r/fifo.sv:1: "w.svh" could be r/inc/w.svh or r/old/w.svh; remove one, or give more of the path`},
		"editors' files": {tree{"r/fifo.sv~": fifo, "r/#fifo.sv#": fifo, "r/.#fifo.sv": "-> me@host", "r/fifo.sv.orig": fifo, "r/.git/fifo.sv": fifo}, plain},
		"testbenches": {tree{
			"r/tb/a.sv": "`include \"../top.sv\"\nmodule u; top dut(); bind top spy s(); endmodule", "r/tb/b.sv": "module u; endmodule module spy; endmodule",
			"r/tb/driver.sv": "class driver extends uvm_driver; virtual interface bus b; endclass", "r/tb/all.sv": "`include \"uvm_pkg.sv\"",
		}, plain},
		"a module in a comment or a string": {tree{"r/x.sv": "/* module fifo; */ module x; initial $display(\"endmodule module fifo\"); endmodule"}, plain},
		"a choice by macro": {
			tree{"r/fifo.sv": "`ifdef XILINX\n`elsif VERILATOR\n" + fifo + "`endif", "r/xilinx.sv": "`ifdef XILINX\n" + fifo + "`endif"}, plain},
		"a choice by a file's macro": {
			tree{"r/defs.v": "`define A", "r/fifo.sv": "`ifdef A\n" + fifo + "`endif", "r/other.sv": "`ifndef A\n" + fifo + "`endif"},
			"r/defs.v r/top.sv r/other.sv r/fifo.sv"},
		"a module in a macro": {tree{"r/top.sv": "`define MAKE(m) m u();\nmodule top; `MAKE(fifo) endmodule"}, plain},
		"pasted names": {
			tree{"r/fifo.sv": "`define M(k) ram_``k a(); k``_rom b();\nmodule fifo; `M(x) endmodule", "r/a.sv": "module ram_x; endmodule", "r/b.sv": "module x_rom; endmodule"},
			plain + " r/a.sv r/b.sv"},
		"an included module":   {tree{"r/top.sv": "`include \"fifo.sv\"\n" + top}, "r/top.sv"},
		"a macro of a package": {tree{"r/top.sv": "module top; fifo #(`W) u(); endmodule", "r/z.sv": "`define W 1\npackage z; endpackage"}, "r/z.sv " + plain},
		"bound checkers":       {tree{"r/a.sv": "bind fifo rules r();", "r/rules.sv": "module rules; endmodule", "r/b.sv": "bind tb rules r();"}, plain + " r/a.sv r/rules.sv"},
		"a stale list":         {tree{"r/hca.f": "+define+A gone.sv top.sv ../ip/ram.sv", "ip/ram.sv": "module ram; endmodule", "r/fifo.sv": "module fifo; ram u(); endmodule"}, "A " + plain + " r/../ip/ram.sv"},
		"linked folders": {
			tree{"r/fifo.sv": "", "ip/fifo.sv": fifo, "r/ip": "-> ../ip", "r/same": "-> ip", "ip/loop": "-> ../r", "r/up": "-> ..", "copy/top.sv": top, "r/self": "-> self"},
			"r/fifo.sv r/top.sv r/ip/fifo.sv"},
		"a linked file":   {tree{"r/link.sv": "-> fifo.sv"}, plain},
		"a dangling link": {tree{"r/link.sv": "-> gone.sv"}, "RTL r: r/link.sv is a link that leads nowhere; mend or remove it"},
		"UTF-16":          {tree{"r/fifo.sv": "\xff\xfe" + strings.Join(strings.Split(fifo, ""), "\x00") + "\x00"}, plain},
		"a missing header": {
			tree{"r/fifo.sv": "`ifdef UVM\n`include \"uvm.svh\"\n`endif\n`include \"w.svh\"\n" + fifo},
			`r/fifo.sv:4: cannot find "w.svh"; put it in r, or name its folder with +incdir+ in a file list`},
		"no top": {tree{"r/top.sv": ""}, "RTL r: no file defines the module top"},
	} {
		t.Run(name, func(t *testing.T) {
			for name, text := range (tree{"r/top.sv": top, "r/fifo.sv": fifo}) {
				if _, replaced := test.more[name]; !replaced {
					test.more[name] = text
				}
			}
			test.more.enter(t)
			assert.Equal(t, test.want, chosen("r"))
		})
	}
}

func TestFileLists(t *testing.T) {
	const plain = "r/top.sv r/fifo.sv"
	files := tree{
		"r/top.sv": top, "r/fifo.sv": fifo, "r/old/fifo.sv": fifo, "r/my ip/fifo.sv": fifo,
		"lib/fifo.vlib": fifo, "lib/fifo.orig.v": fifo, "lib/near.f": "../r/fifo.sv", "lib/far.f": "fifo.sv -f x.f",
		"r/defs.svh": "`define W 1", "r/uses.sv": "`include \"w.inc\"\n" + fifo, "a/w.inc": "", "b/w.inc": "`include \"gone\"",
	}
	files.enter(t)
	t.Setenv("ROOT", "old")
	for list, want := range map[string]string{
		"\ufeff// c\r\n# c\r\ntop.sv// c\r\n/* old/fifo.sv\r\n*/ .//fifo.sv \\\r\n": plain,
		"r/top.sv r/fifo.sv r/fifo.sv":                                              plain,
		"-sv --top-module tb -Wall +v2k top.sv fifo.sv a.cpp":                       plain,
		"top.sv \"my ip/fifo.sv\"":                                                  "r/top.sv r/my ip/fifo.sv",
		"top.sv $ROOT/fifo.sv ${ROOT}/fifo.sv $(ROOT)/fifo.sv":                      "r/top.sv r/old/fifo.sv",
		"top.sv -F ../lib/near.f":                                                   "r/top.sv r/../lib/../r/fifo.sv",
		"top.sv -f ../lib/far.f":                                                    plain,
		"top.sv -y ../lib +libext+.v+.vlib":                                         "r/top.sv r/../lib/fifo.vlib",
		"-v old/fifo.sv top.sv":                                                     "r/top.sv r/old/fifo.sv",
		"-v old/fifo.sv top.sv fifo.sv":                                             plain,
		"defs.svh top.sv fifo.sv":                                                   "r/defs.svh " + plain,
		"+incdir+../none+../a+../b top.sv uses.sv":                                  "r/top.sv r/uses.sv",
		"+define+A+B=2 -DC=\"x y\" +define+B=$clog2(4) top.sv fifo.sv":              "A B=$clog2(4) C=\"x y\" " + plain,

		"-I../b top.sv uses.sv":      `r/../b/w.inc:1: cannot find "gone"; put it in r/, or name its folder with +incdir+ in a file list`,
		"top.sv fifo.sv old/fifo.sv": "fifo is defined twice, in r/fifo.sv:2 and in r/old/fifo.sv:2" + wayOut,
		"top.sv\n\ngone.sv":          "RTL r/x.f: r/x.f:3: stat r/gone.sv: no such file or directory",
		"top.sv old":                 "RTL r/x.f: r/x.f:1: r/old is a directory",
		"top.sv\n$NOT_SET/fifo.sv":   "RTL r/x.f: r/x.f:2: the environment variable NOT_SET is not set",
		"top.sv -f":                  "RTL r/x.f: r/x.f:1: -f needs a value",
		"+define+1":                  `RTL r/x.f: r/x.f:1: "1" does not define a macro; write NAME or NAME=VALUE, on one line`,
		"-GN=1":                      "RTL r/x.f: r/x.f:1: unknown option -GN=1; a list may have files, -f, -F, -v, -y, +incdir+, +define+ and +libext+, and --param sets parameters",
	} {
		require.NoError(t, os.WriteFile("r/x.f", []byte(list), 0o600))
		assert.Equal(t, want, chosen("r/x.f"), list)
	}

	require.NoError(t, os.WriteFile("r/x.f", []byte("+define+A=1 top.sv fifo.sv"), 0o600))
	assert.Equal(t, "A=2 "+plain, chosen("r/x.f", "A=2"), "--define overrides the list")
}

func TestHeldSourcesIgnoreEdits(t *testing.T) {
	tree{"r/top.sv": top, "r/fifo.sv": fifo}.enter(t)
	release, err := Hold("r")
	require.NoError(t, err)
	require.NoError(t, os.Remove("r/fifo.sv"))
	assert.Equal(t, "r/top.sv r/fifo.sv", chosen("r"))
	release()
	assert.Equal(t, "r/top.sv", chosen("r"))
}

func TestTheListHasEverySource(t *testing.T) {
	sources, err := ReadSources("")
	require.NoError(t, err)
	require.NoError(t, fs.WalkDir(rtl.Sources, ".", func(name string, _ fs.DirEntry, err error) error {
		if isUnit(name) || isHeader(name) {
			assert.NotNil(t, sources.Files["rtl/"+name], "rtl/hca.f lacks %s", name)
		}
		return err
	}))

	want := keyOf(t, Spec{Sources: sources, Top: "hca_top"})
	for _, origin := range []string{"../../rtl", "../../rtl/hca.f"} {
		copied, err := ReadSources(origin)
		require.NoError(t, err)
		assert.Equal(t, want, keyOf(t, Spec{Sources: copied, Top: "hca_top"}), "%s is the embedded RTL", origin)
	}
}

func FuzzSources(f *testing.F) {
	f.Add(top+guarded+"`include \"a.sv\" `include `X `else bind top \"\\", "+incdir+a+b -DX=\"1\" /* c */ -v $HOME")
	f.Fuzz(func(t *testing.T, text, list string) {
		items, _ := parseList(list)
		for _, it := range items {
			require.LessOrEqual(t, it.line, 1+strings.Count(list, "\n"))
		}
		design, err := Sources{}.with(map[string][]byte{"a.sv": []byte(text)}).Select("top")
		if err == nil {
			require.Equal(t, []string{"a.sv"}, design.Units)
		}
	})
}

// What a run pays before it finds its model in the cache.
func BenchmarkPlan(b *testing.B) {
	for b.Loop() {
		sources, err := ReadSources("../../rtl")
		require.NoError(b, err)
		j, err := Spec{Sources: sources, Top: "hca_top"}.plan()
		require.NoError(b, err)
		j.key()
	}
}
