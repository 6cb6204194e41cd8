package layout

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestFieldsArePackedFromBitZero(t *testing.T) {
	wqe := SendWQE{
		Control:       WQEControl{Opcode: WorkWriteImm, Signaled: true, SGECount: 2, Index: 0x1234, Length: 5},
		Immediate:     [4]byte{1, 2, 3, 4},
		Key:           0xaabbccdd,
		RemoteAddress: 0x1122334455667788,
	}
	want := []byte{
		0x41, 0x02, 0x34, 0x12, 5, 0, 0, 0,
		1, 2, 3, 4, 0xdd, 0xcc, 0xbb, 0xaa,
		0x88, 0x77, 0x66, 0x55, 0x44, 0x33, 0x22, 0x11,
		0, 0, 0, 0, 0, 0, 0, 0,
	}
	got := make([]byte, SendWQEBytes)
	wqe.Put(got)
	assert.Equal(t, want, got)
	assert.Equal(t, wqe, GetSendWQE(want))
}

func TestWideValueDoesNotSpill(t *testing.T) {
	assert.Equal(t, CQDoorbell{Consumed: 1}, CQDoorbellFromWord(CQDoorbell{Consumed: 1<<20 + 1}.Word()))
}
