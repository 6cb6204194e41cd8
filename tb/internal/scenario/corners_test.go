package scenario

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/cosim"
	"github.com/hcasim/hcasim/internal/layout"
	"github.com/hcasim/hcasim/tb/internal/probe"
)

// watch runs a scenario that must pass, and shows see all that crosses a port.
func watch(t *testing.T, s *Scenario, see func(*probe.Sighting)) *Result {
	t.Helper()
	result, err := Run(t.Context(), s, Options{Listen: see})
	require.NoError(t, err)
	require.Nil(t, result.Failure)
	return result
}

func TestStraddlingCrossesBoundariesOnTheBusAndOnTheWire(t *testing.T) {
	const fourGiB = 1 << 32
	onBus, onWire := 0, 0
	watch(t, steps(t, "", "node: a, post: write, size: 200, remote_align: 4000, straddle: true, count: 20", "settle: true"), func(s *probe.Sighting) {
		if s.Kind == cosim.WriteLanded && s.Address%fourGiB == 0 {
			onBus++
		}
		if f := s.Frame; f != nil && f.Length == 200 && f.Address%fourGiB+200 >= fourGiB {
			onWire++
		}
	})
	assert.Greater(t, onBus, 5)
	assert.Greater(t, onWire, 5)
}

func TestScatteredNumbersAreUsedAgain(t *testing.T) {
	const head = "host: {numbers: scattered, addresses: scattered, random_init: true}\nsrqs: [{name: pool, node: b, pd: 1}]\n" +
		"qps: [{name: a1, node: a, peer: b1}, {name: b1, node: b, srq: pool}, {name: a2, node: a, peer: b2, type: uc}, {name: b2, node: b, type: uc}]"
	var list []string
	for i := 1; i <= 2; i++ {
		for _, step := range []string{
			"qp: a%d, modify: create", "qp: b%d, post: recv, size: 9", "wait: %d0us", "qp: a%d, post: send, size: 9, straddle: true",
			"qp: a%d, expect: send", "qp: b%d, expect: recv", "qp: b%d, modify: destroy", "qp: a%d, modify: destroy",
		} {
			list = append(list, fmt.Sprintf(step, i))
		}
	}
	made := map[layout.Command][]uint16{}
	watch(t, steps(t, head, list...), func(s *probe.Sighting) {
		if s.Command != nil && s.Port == 0 {
			made[s.Command.Opcode] = append(made[s.Command.Opcode], s.Command.Number)
		}
	})
	qps, cqs, regions := made[layout.CommandStartSend], made[layout.CommandWriteCQ], made[layout.CommandWriteMR]
	require.Len(t, qps, 2)
	assert.Equal(t, qps[0], qps[1])
	require.Len(t, cqs, 5) // with the event queue
	assert.ElementsMatch(t, cqs[1:3], cqs[3:])
	assert.Greater(t, max(cqs[1], cqs[2]), uint16(4))
	require.Len(t, regions, 3) // with the arena's
	assert.Equal(t, regions[1], regions[2])
}

func TestStepsAboutWhatIsNotThereAreBadInput(t *testing.T) {
	const create, head = "qp: a, modify: create", "cqs: [{name: c, node: a, size: 4}]\nqps: [{name: a, node: a, peer: b, send_cq: c}, {name: b, node: b}]"
	for text, list := range map[string][]string{
		"QP b is created only by a later step":    {"qp: b, post: recv", create},
		"QP b has been created already":           {create, "qp: b, modify: create"},
		"c exists only while one of its QPs does": {create, "qp: a, modify: destroy", "cq: c, arm: any"},
	} {
		_, err := Run(t.Context(), steps(t, head, list...), Options{})
		assert.ErrorContains(t, err, text)
	}
}

func TestEachStallHoldsAWrite(t *testing.T) {
	for _, channel := range []string{"read_address", "read_data", "write_address", "write_data", "write_response", "transmit", "receive"} {
		s := steps(t, "", "node: a, stall: "+channel+", delay: 30us", "node: a, post: read, size: [4, 4, 4]", "node: a, expect: rdma_read")
		assert.InDelta(t, 33*time.Microsecond, watch(t, s, nil).Time, float64(3*time.Microsecond), channel)
	}
}

func TestACommandCanOvertakeADoorbell(t *testing.T) {
	for overtakes, want := range map[bool][]uint64{false: {layout.RegSendDoorbell, layout.RegCommand}, true: {layout.RegCommand, layout.RegSendDoorbell}} {
		var written []uint64
		s := steps(t, "", "node: a, post: write, size: 8", fmt.Sprint("node: a, state: rts, overtakes: ", overtakes), "node: a, expect: rdma_write")
		watch(t, s, func(s *probe.Sighting) {
			if s.Kind == cosim.RegisterWrite && s.Port == 0 && (s.Address == layout.RegSendDoorbell || s.Command != nil && s.Command.Opcode == layout.CommandQueryQP) {
				written = append(written, s.Address)
			}
		})
		assert.Equal(t, want, written[:2])
	}
}

func TestAnErrorInOneBeatSparesTheWQEsBeforeIt(t *testing.T) {
	watch(t, steps(t, "qp: {sges: 6, max_inline: 0}", "node: a, dma: error, on: send_wqe, byte: 128", "node: a, post: write, size: [1, 2, 3], count: 2",
		"node: a, expect: rdma_write", "node: a, expect: rdma_write, id: 1, status: loc_qp_op_err"), func(*probe.Sighting) {})
}

func TestUntilWaitsForTheClock(t *testing.T) {
	result := watch(t, steps(t, "", "until: 2h", "until: 1ms", "node: a, post: write", "node: a, expect: rdma_write"), nil)
	assert.InDelta(t, 2*time.Hour, result.Completions[0].Time, float64(5*time.Microsecond))
}

func TestEveryFlawIsRefused(t *testing.T) {
	var list []string
	for _, flaw := range []Flaw{BadKey, BadRange, BadPD, BadRights, BadStale, BadRight, BadStart, BadTag, BadAddress, BadWrap} {
		list = append(list, "node: a, post: read, size: 64, bad_remote: "+string(flaw), "node: a, expect: rdma_read, status: rem_access_err", "node: a, modify: reconnect",
			"node: a, post: read, size: 64, bad_local: "+string(flaw), "node: a, expect: rdma_read, status: loc_prot_err", "node: a, modify: reconnect")
	}
	watch(t, steps(t, "", list...), nil)
}

func TestASmallEventQueueOverruns(t *testing.T) {
	watch(t, steps(t, "host: {event_queue: 1}",
		"node: a, post: recv", "node: a, arm: any", "node: a, cq: send, arm: any",
		"node: a, post: write", "wait: 20us", "node: a, counter: events_lost, value: 0", "node: a, cq: send, arm: any",
		"node: a, post: write", "node: b, post: send", "wait: 20us", "node: a, counter: events_lost, value: 1", "settle: true"), nil)
}

func TestARestartLeavesNothingOfTheOldDriver(t *testing.T) {
	const head = "qps: [{name: a1, node: a, peer: b1}, {name: b1, node: b}, {name: a2, node: a, peer: b2}, {name: b2, node: b}]"
	list := []string{
		"qp: a1, post: read, size: 9000, straddle: true", "wait: 2us", "node: a, command: restart", "qp: b1, modify: destroy", "settle: true",
		"qp: a2, modify: create", "qp: a2, post: read, size: 9000", "qp: a2, expect: rdma_read",
	}
	watch(t, steps(t, head, list...), nil)
	_, err := Run(t.Context(), steps(t, head, append(list, "qp: a1, post: write")...), Options{})
	assert.ErrorContains(t, err, "QP a1 has been destroyed")
}

func TestACommandPassesAStalledMACOnlyAfterItsLimit(t *testing.T) {
	for ticks, passes := range map[int]bool{3: true, 0: false} {
		result, err := Run(t.Context(), steps(t, "", fmt.Sprint("node: a, stall_limit: ", ticks), "node: a, stall: transmit, delay: 40us",
			"node: a, post: write, size: 5000", "wait: 5us", "node: a, command: sync, within: 20us", "node: a, expect: rdma_write"), Options{})
		require.NoError(t, err)
		assert.Equal(t, passes, result.Passed, "a limit of %d: %v", ticks, result.Failure)
	}
}
