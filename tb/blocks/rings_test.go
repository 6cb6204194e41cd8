package blocks

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hcasim/hcasim/internal/layout"
)

func TestASolicitedEntryIsNotNewAgainWhenItsIndexComesRound(t *testing.T) {
	const lap = 1 << 20
	b := start(t, "rings_bench")
	for number := range uint64(2) {
		(&layout.CQContext{Capacity: 512, LogDepth: 10}).Put(b.port("given"))
		b.set("number", number)
		b.pulse("store_cq")
		b.offer("command")
	}
	produce := func(count uint64, solicited bool) {
		b.drive("solicited", solicited)
		b.set("wanted", b.get("wanted")+count)
		b.skip(int(2*count + count/64 + 20))
		require.Equal(t, b.get("wanted"), b.get("entries"))
	}
	// The driver arms without having seen the last few entries.
	arm := func(unseen uint64) uint64 {
		seen := uint32(b.get("entries") - unseen)
		b.set("doorbell", layout.CQDoorbell{CQ: cq, Consumed: seen, Seen: seen, Arm: layout.ArmSolicited}.Word())
		b.pulse("doorbell_valid")
		b.skip(20)
		return b.get("events")
	}
	produce(1, true)
	produce(3, false)
	assert.EqualValues(t, 1, arm(4), "the solicited entry is among those not seen")
	produce(lap, false)
	assert.EqualValues(t, 1, arm(4), "it is a lap behind them")
	produce(1, true)
	assert.EqualValues(t, 2, b.get("events"))
}
