package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/hcasim/hcasim/tb/forcmd"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show a running simulator's owners, queues and counters",
		Long: `Shows the simulator of 'hcasim serve' or 'hcasim exec': its time and outages, and for
each adapter the owner, the QPs and what each waits for, the CQs, and the counters that are not 0.`,
		Example: "  hcasim status --socket hcasim.sock",
		Args:    cobra.NoArgs,
	}
	socket, asJSON := addSocketFlag(cmd), addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *socket == "" {
			return errNoSocket
		}
		switch status, err := forcmd.AskStatus(cmd.Context(), *socket); {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(cmd.OutOrStdout(), status)
		default:
			return printStatus(cmd.OutOrStdout(), &status)
		}
	}
	return cmd
}

func printStatus(out io.Writer, s *forcmd.Status) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "simulated time: %v\n", s.Time)
	for _, outage := range s.Outages {
		fmt.Fprintln(w, outage)
	}
	if s.Violation != "" {
		fmt.Fprintln(w, "a rule is broken:", s.Violation)
	}
	if !s.Watched {
		fmt.Fprintln(w, "with --monitor off, the queues are not known")
	}
	for i := range s.Nodes {
		n := &s.Nodes[i]
		fmt.Fprintf(w, "\n%s: %s\n", n.Name, ownerOf(n))
		printQueues(w, n)
		printCounters(w, n)
	}
	return w.Flush()
}

func ownerOf(n *forcmd.NodeStatus) string {
	switch {
	case !n.Owned:
		return "free"
	case n.PID == 0:
		return "owned"
	case n.Stopped:
		return fmt.Sprintf("process %d, which is stopped", n.PID)
	}
	return fmt.Sprintf("process %d", n.PID)
}

func printQueues(w io.Writer, n *forcmd.NodeStatus) {
	if len(n.QPs) > 0 {
		fmt.Fprintln(w, "  QP\ttype\tstate\tpeer\tsends\treceives\tCQs")
	}
	for _, qp := range n.QPs {
		peer, receives := "", fmt.Sprint(qp.Receives)
		if qp.PeerIP != "" {
			peer = fmt.Sprintf("%#x at %s", qp.PeerQPN, qp.PeerIP)
		}
		if qp.SRQ != nil {
			receives += fmt.Sprintf(" in SRQ %d", *qp.SRQ)
		}
		fmt.Fprintf(w, "  %#x\t%s\t%s\t%s\t%d of %d\t%s\t%d, %d\n",
			qp.Number, qp.Type, qp.State, cmp.Or(peer, "-"), qp.Sends, qp.SendSlots, receives, qp.SendCQ, qp.RecvCQ)
	}
	for _, qp := range n.QPs {
		if qp.Why != "" {
			fmt.Fprintf(w, "  QP %#x %s\n", qp.Number, qp.Why)
		}
	}
	for _, cq := range n.CQs {
		fmt.Fprintf(w, "  CQ %d holds %d of %d%s\n", cq.Number, cq.Entries, cq.Size, map[bool]string{true: ", and has failed"}[cq.Failed])
	}
}

func printCounters(w io.Writer, n *forcmd.NodeStatus) {
	if n.NoCounters != "" {
		fmt.Fprintln(w, "  the counters cannot be read:", n.NoCounters)
	}
	for _, name := range slices.Sorted(maps.Keys(n.Counters)) {
		if value := n.Counters[name]; value != 0 {
			fmt.Fprintf(w, "  %s\t%d\n", name, value)
		}
	}
}
