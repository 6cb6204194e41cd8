package shortage

import (
	"fmt"
	"io/fs"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hcasim/hcasim/driver"
)

func TestTheAdaptersLimitsAreNoShortage(t *testing.T) {
	assert.True(t, Is(fmt.Errorf("saving: %w", &fs.PathError{Err: syscall.ENOSPC})))
	assert.True(t, Is(syscall.ENOMEM))
	for _, err := range []error{driver.ErrQueueFull, driver.ErrInlineTooLong, driver.ErrExhausted} {
		assert.ErrorIs(t, err, syscall.ENOMEM)
		assert.False(t, Is(&driver.PostError{Err: err}), "%v", err)
	}
}

func TestQuotedSourceTellsOfNoShortage(t *testing.T) {
	assert.NoError(t, In("%Error: a.sv:12:3: syntax error\n   12 |   $error(\"out of memory\")\n      |   ^"))
	assert.Equal(t, syscall.ENOMEM, In("virtual memory exhausted: Cannot allocate memory"))
}
