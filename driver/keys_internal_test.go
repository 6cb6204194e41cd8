package driver

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// The tags meet only after half a million keys, so the test puts them side by side.
func TestNoRegionHasOneOfAWindowsKeys(t *testing.T) {
	d := &Device{mrs: newTable[MR]("regions", 0, 4096), mws: newTable[MW]("windows", 0, 512), keyTag: 0x1f}
	region := &MR{key: d.newKey(0x305), number: 0x305}
	d.mrs.set(region.number, region)
	assert.EqualValues(t, 0x20305, region.key)

	window := &MW{index: d.newWindowIndex(3), number: 3}
	d.mws.set(window.number, window)
	assert.EqualValues(t, 0x40300, window.Key(), "0x20300 would hide the region")

	d.keyTag = 0x3f
	assert.EqualValues(t, 0x413ff, d.newKey(0x3ff), "0x403ff is the window's")
	d.keyTag = 0x3f
	assert.EqualValues(t, 0x40400, d.newKey(0x400))
}
