package testcmd

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// ManagementMessages returns tshark's name for each datagram to QP 1 in a pcap, such as
// "ConnectRequest", after its sender's address. tshark must know each, and find no fault in it.
func ManagementMessages(t *testing.T, pcap string) (messages []string) {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), "tshark", "-n", "-o", "udp.ignore_ipv6_zero_checksum:TRUE", "-r", pcap, "-Y", "infiniband.bth.destqp == 1",
		"-T", "fields", "-e", "ip.src", "-e", "ipv6.src", "-e", "_ws.col.Info", "-e", "_ws.malformed").Output()
	require.NoError(t, err, "make test installs tshark")
	for line := range strings.Lines(string(output)) {
		require.Regexp(t, `^(\S+\t|\t\S+)\tCM: \w+\t\n$`, line)
		words := strings.Fields(line)
		messages = append(messages, words[0]+" "+words[2])
	}
	return messages
}
