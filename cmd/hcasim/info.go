package main

import (
	"context"
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/driver"
	"github.com/hcasim/hcasim/tb/forcmd"
)

// adapterInfo is the format of hcasim info --json.
type adapterInfo struct {
	DataWidth    int  `json:"data_width"`
	Immediate    bool `json:"immediate"`
	Management   bool `json:"management"`
	Flush        bool `json:"flush"`
	Resize       bool `json:"resize"`
	Congestion   bool `json:"congestion"`
	EarlyResend  bool `json:"early_resend"`
	MaxAddresses int  `json:"max_addresses"`
	MaxMWs       int  `json:"max_mws"`
	MaxQPs       int  `json:"max_qps"`
	MaxCQs       int  `json:"max_cqs"`
	MaxSRQs      int  `json:"max_srqs"`
	MaxCounters  int  `json:"max_comp_counters"`
	MaxMRs       int  `json:"max_mrs"`
	MaxPDs       int  `json:"max_pds"`
	MaxDepth     int  `json:"max_depth"`
	MaxCQSize    int  `json:"max_cq_size"`
	MaxSGEs      int  `json:"max_sges"`
	MaxRdAtomic  int  `json:"max_rd_atomic"`
	MaxMessage   int  `json:"max_message"`
	MaxMTU       int  `json:"max_mtu"`
	// MaxInline is by QP type.
	MaxInline map[string]int `json:"max_inline"`
	Inline    []inlineRow    `json:"inline_by_sges"`
}

// inlineRow is the inline limit of a QP that asks for so many SGEs and no inline data.
type inlineRow struct {
	From  int `json:"from_sges"`
	To    int `json:"to_sges"`
	Bytes int `json:"bytes"`
}

func infoCommand() *cobra.Command {
	config := cosim.Config{Nodes: 1}
	cmd := &cobra.Command{
		Use:   "info",
		Short: "Print the adapter's capabilities and limits",
		Long:  "Starts one adapter and prints what its driver's device query reports.",
		Args:  cobra.NoArgs,
	}
	addModelFlags(cmd, &config)
	asJSON := addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		info, err := queryAdapter(cmd.Context(), config)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(cmd.OutOrStdout(), info)
		default:
			return info.print(cmd.OutOrStdout())
		}
	}
	return cmd
}

func queryAdapter(ctx context.Context, config cosim.Config) (*adapterInfo, error) {
	rig, err := forcmd.StartRig(ctx, forcmd.RigConfig{Sim: config})
	if err != nil {
		return nil, err
	}
	a := rig.Nodes[0].Device.Query()
	info := &adapterInfo{
		DataWidth: a.DataWidth, Immediate: a.Immediate, Management: a.Management,
		Flush: a.Flush, Resize: a.Resize, Congestion: a.Congestion, EarlyResend: a.EarlyResend, MaxAddresses: a.MaxAddresses, MaxMWs: a.MaxMWs,
		MaxQPs: a.MaxQPs, MaxCQs: a.MaxCQs, MaxSRQs: a.MaxSRQs, MaxMRs: a.MaxMRs, MaxPDs: a.MaxPDs,
		MaxDepth: a.MaxDepth, MaxCQSize: a.MaxCQSize, MaxSGEs: a.MaxSGEs, MaxRdAtomic: a.MaxRdAtomic,
		MaxCounters: a.MaxCompCounters, MaxMessage: a.MaxMessage, MaxMTU: a.MaxMTU,
		MaxInline: map[string]int{"rc": a.MaxInline[driver.RC], "uc": a.MaxInline[driver.UC], "ud": a.MaxInline[driver.UD]},
	}
	for sges := 1; sges <= a.MaxSGEs; sges++ {
		limit := driver.InlineLimit(sges, 0)
		if last := len(info.Inline) - 1; last >= 0 && info.Inline[last].Bytes == limit {
			info.Inline[last].To = sges
		} else {
			info.Inline = append(info.Inline, inlineRow{sges, sges, limit})
		}
	}
	return info, rig.Close()
}

func (i *adapterInfo) print(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "Data path\t%d bits\n", i.DataWidth)
	has := map[bool]string{true: "yes", false: "no"}
	fmt.Fprintf(w, "Immediate data\t%s\n", has[i.Immediate])
	fmt.Fprintf(w, "QP 1, for a connection manager\t%s\n", has[i.Management])
	fmt.Fprintf(w, "FLUSH and ATOMIC WRITE\t%s\n", has[i.Flush])
	fmt.Fprintf(w, "Resizing of CQs and SRQs\t%s\n", has[i.Resize])
	fmt.Fprintf(w, "Pause frames, DCQCN, rate limits\t%s\n", has[i.Congestion])
	fmt.Fprintf(w, "Early resends\t%s\n", has[i.EarlyResend])
	fmt.Fprintf(w, "IP addresses\t%d\n", i.MaxAddresses)
	fmt.Fprintf(w, "Queue pairs\t%d\n", i.MaxQPs)
	fmt.Fprintf(w, "Completion queues\t%d\n", i.MaxCQs)
	fmt.Fprintf(w, "Completion counters\t%d\n", i.MaxCounters)
	fmt.Fprintf(w, "Shared receive queues\t%d\n", i.MaxSRQs)
	fmt.Fprintf(w, "Memory regions\t%d\n", i.MaxMRs)
	fmt.Fprintf(w, "Memory windows\t%d\n", i.MaxMWs)
	fmt.Fprintf(w, "Protection domains\t%d\n", i.MaxPDs)
	fmt.Fprintf(w, "Work queue depth\t%d\n", i.MaxDepth)
	fmt.Fprintf(w, "Completion queue size\t%d\n", i.MaxCQSize)
	fmt.Fprintf(w, "SGEs in a request\t%d\n", i.MaxSGEs)
	fmt.Fprintf(w, "READs and atomics outstanding\t%d\n", i.MaxRdAtomic)
	fmt.Fprintf(w, "Message\t%d bytes\n", i.MaxMessage)
	fmt.Fprintf(w, "Path MTU\t%d bytes\n", i.MaxMTU)
	fmt.Fprintf(w, "Inline data\t%d bytes on RC, %d on UC, %d on UD\n", i.MaxInline["rc"], i.MaxInline["uc"], i.MaxInline["ud"])

	fmt.Fprint(w, "\nA QP's inline limit follows from its send SGEs, unless it asks for more:\n\nSGEs\tInline bytes\n")
	for _, row := range i.Inline {
		fmt.Fprintf(w, "%d to %d\t%d\n", row.From, row.To, row.Bytes)
	}
	return w.Flush()
}
