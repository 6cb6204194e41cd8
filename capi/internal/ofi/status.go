package ofi

import (
	"fmt"
	"syscall"

	"github.com/hcasim/hcasim/driver"
)

const (
	errTruncated syscall.Errno = 265
	errNoReceive syscall.Errno = 269
)

var statuses = map[driver.Status]refusal{
	driver.Success:        {"no error", 0},
	driver.LocLenErr:      {"the message is longer than the receive's buffers", errTruncated},
	driver.LocQPOpErr:     {"the connection does not allow the operation", syscall.EINVAL},
	driver.LocProtErr:     {"a buffer is unmapped, lies outside the region of its descriptor, or lacks the right", syscall.EACCES},
	driver.WRFlushErr:     {"the connection has ended, or an earlier request has failed", syscall.ECANCELED},
	driver.BadRespErr:     {"the peer's answer does not fit the request", syscall.EIO},
	driver.LocAccessErr:   {"the peer's write with data had a bad key, range or right", syscall.EACCES},
	driver.RemInvReqErr:   {"the peer has refused the request: too long for its receive, misaligned, or of a kind that it lacks", syscall.EREMOTEIO},
	driver.RemAccessErr:   {"the peer has refused the key, the range or the right", syscall.EACCES},
	driver.RemOpErr:       {"the peer could not reach its memory", syscall.EREMOTEIO},
	driver.RetryExcErr:    {"the peer does not answer", syscall.ETIMEDOUT},
	driver.RNRRetryExcErr: {"the peer has posted no receive", errNoReceive},
}

// Errno returns libfabric's number for the status of an entry.
func Errno(status driver.Status) syscall.Errno {
	if known, ok := statuses[status]; ok {
		return known.number
	}
	return syscall.EIO
}

// Explain returns a sentence on the status of an entry, with its name in verbs.
func Explain(status driver.Status) string {
	if known, ok := statuses[status]; ok {
		return fmt.Sprintf("%s (%v)", known.reason, status)
	}
	return status.String()
}
