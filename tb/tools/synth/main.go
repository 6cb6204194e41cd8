// Command synth maps the adapter to an FPGA's cells with Yosys. It reports what each
// module costs, for `make synth`, or each module's worst path, for `make timing`.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/hcasim/hcasim/cosim"
)

const patience = 2 * time.Hour

// smallTables keep timing to minutes. Larger ones add RAMs side by side, and multiplexers behind them.
var smallTables = map[string]int{"NUM_QPS": 16, "NUM_CQS": 32, "NUM_MRS": 32}

type options struct {
	rtl, dir, module           string
	params                     cosim.Params
	timing, abc9, paths, again bool
}

func main() {
	var o options
	flag.StringVar(&o.rtl, "rtl", "rtl/hca.f", "the RTL's file `list`, or its directory")
	flag.StringVar(&o.dir, "dir", "build/synth", "`directory` for scripts, logs and netlists")
	flag.StringVar(&o.module, "module", "hca_top", "map only this `module`")
	flag.Var(&o.params, "param", "set a parameter of the module, as `NAME=VALUE` (repeatable)")
	widths := flag.String("widths", "64,512", "values of DATA_WIDTH")
	flag.BoolVar(&o.timing, "timing", false, "report worst paths on Artix-7, instead of sizes on UltraScale+")
	flag.BoolVar(&o.paths, "paths", false, "with -timing, name the signals along each worst path")
	flag.BoolVar(&o.abc9, "abc9", false, "without -timing, map LUTs with ABC9, as synth_xilinx does by itself")
	flag.BoolVar(&o.again, "again", false, "report on the netlists of the last run")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	ctx, cancel := context.WithTimeout(ctx, patience)
	var err error
	for width := range strings.SplitSeq(*widths, ",") {
		err = errors.Join(err, o.run(ctx, width))
	}
	cancel()
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "synth:", err)
		os.Exit(1)
	}
}

func (o options) run(ctx context.Context, widthText string) error {
	width, err := strconv.Atoi(widthText)
	if err != nil {
		return fmt.Errorf("-widths: %q is not a number", widthText)
	}
	params, commands, flow := map[string]int{}, sizeCommands(o.module, o.abc9), "size"
	if o.timing {
		params, commands, flow = maps.Clone(smallTables), timingCommands(o.module), "timing"
	}
	maps.Copy(params, o.params)
	params["DATA_WIDTH"] = width

	dir := filepath.Join(o.dir, fmt.Sprintf("%s-%s-%d", flow, filepath.Base(o.module), width))
	if !o.again {
		fmt.Fprintf(os.Stderr, "mapping %s in %s; the whole adapter takes several minutes\n", o.module, dir)
		if err := o.synthesize(ctx, dir, params, commands); err != nil {
			return err
		}
	}
	text, err := os.ReadFile(filepath.Join(dir, netlistFile))
	if err != nil {
		return err
	}
	n, err := readNetlist(text, o.module)
	if err != nil {
		return err
	}
	fmt.Printf("\n%s, DATA_WIDTH=%d\n\n", o.module, width)
	if !o.timing {
		return reportSize(os.Stdout, n)
	}
	sta, staErr := os.ReadFile(filepath.Join(dir, staFile))
	setups, err := os.ReadFile(filepath.Join(dir, setupsFile))
	if err := errors.Join(staErr, err); err != nil {
		return err
	}
	return timing{n, o.module, string(sta), readSetups(string(setups))}.report(os.Stdout, o.paths)
}
