// Package shortage recognises a machine that has run out of something. That says
// nothing of the RTL or the input, so it must never count as a failed check.
package shortage

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"syscall"
)

// A kind is an error number, with the words that programs have for it beside the system's own.
type kind struct {
	errno syscall.Errno
	words []string
}

var kinds = []kind{
	{syscall.ENOSPC, nil},
	{syscall.EDQUOT, nil},
	{syscall.EFBIG, []string{"file size limit exceeded"}},
	{syscall.ENFILE, nil},
	{syscall.EMFILE, nil},
	{syscall.ENOBUFS, nil},
	{syscall.ENOMEM, []string{
		"out of memory", "memory exhausted", "std::bad_alloc", "failed to map segment",
		"killed signal terminated program", "verilator threw signal 9", // after the kernel's out-of-memory killer
		// The Go runtime's, of which some are for a thread's stack.
		"failed to reserve", "failed to allocate", "pthread_create failed", "failed to create new os thread",
	}},
}

// Is reports whether err comes of a lack of memory, disk or descriptors. Verbs say
// ENOMEM of a full queue or table too, and the driver marks those as the adapter's.
func Is(err error) bool {
	return !errors.As(err, new(interface{ OfAdapter() })) && slices.ContainsFunc(kinds, func(k kind) bool { return errors.Is(err, k.errno) })
}

// quotedSource is a line of the user's that a compiler shows.
var quotedSource = regexp.MustCompile(`(?m)^ *\d+ \|.*`)

// In returns the shortage that the output of a failed program tells of, or nil.
func In(output string) error {
	output = strings.ToLower(quotedSource.ReplaceAllString(output, ""))
	says := func(words string) bool { return strings.Contains(output, words) }
	for _, k := range kinds {
		if says(k.errno.Error()) || slices.ContainsFunc(k.words, says) {
			return k.errno
		}
	}
	return nil
}
