//go:build stacks

package capi

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/hca/roce"
	"github.com/hcasim/hcasim/internal/testcmd"
)

// onTwoNodes runs $1 as a server on node a, and with $2 added as its client on node b.
const onTwoNodes = `
HCASIM_NODE=a timeout 120 $1 & server=$!
until ss -Hltn | grep -q .; do kill -0 $server; sleep 0.02; done
HCASIM_NODE=b timeout 120 $1 $2 || { kill $server; exit 1; }
wait $server`

const datProvider = `sim u2.0 nonthreadsafe default libdaploscm.so.2 dapl.2.0 "hcasim0 1" ""` + "\n"

// These stacks would as gladly use TCP or shared memory, so the wire must show their messages.
func TestStacks(t *testing.T) {
	for _, test := range []struct {
		program, peer, says string
		kind                func(roce.Opcode) bool
		messages            int
	}{
		{"ucx_perftest -t tag_lat -n 50 -w 1", "192.0.2.1", "Final:", roce.Opcode.IsSend, 50},
		{"ucx_perftest -t ucp_put_lat -n 50 -w 1", "192.0.2.1", "Final:", roce.Opcode.IsWrite, 50},
		{"ucx_perftest -t ucp_get -n 50 -w 1", "192.0.2.1", "Final:", isReadRequest, 50},
		{"dtest -P sim -b 4096 -B 50", "-h 192.0.2.1", "DAPL Test Complete. PASSED", roce.Opcode.IsWrite, 50},
		{"dtestx -P sim", "-h 192.0.2.1", "immed/atomic test PASSED", isFetchAdd, 1},
	} {
		t.Run(test.program, func(t *testing.T) {
			command := hcasimExec(t, "--netns", "--pcap", "wire.pcap", "--", "sh", "-ec", onTwoNodes, "pair", test.program, test.peer)
			require.NoError(t, os.WriteFile(filepath.Join(command.Dir, "dat.conf"), []byte(datProvider), 0o644))
			command.Env = append(command.Env, "UCX_TLS=rc_v,ud_v", "DAT_OVERRIDE=dat.conf")
			assert.Contains(t, command.Succeed(), test.says)
			messages, _ := flow{true, roce.RC, test.kind}.measure(testcmd.Frames(t, filepath.Join(command.Dir, "wire.pcap")))
			assert.GreaterOrEqual(t, messages, test.messages)
		})
	}
}

func isReadRequest(o roce.Opcode) bool { return o == roce.ReadRequest }
