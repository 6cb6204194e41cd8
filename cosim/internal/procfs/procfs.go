// Package procfs asks Linux what the threads of other processes are doing.
package procfs

import (
	"bytes"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// State is what a thread is doing.
type State uint8

// A thread that waits for a core or for the disk is Running. One that has ended is Asleep until it is collected.
const (
	Gone State = iota
	Running
	Asleep
	// Stopped is by a debugger or a signal.
	Stopped
)

// Status is a look at a thread.
type Status struct {
	State  State
	Parent int
	// Switches counts the times that it has left a core.
	Switches int
}

// Thread keeps a thread's file open. So a look is one system call, and never sees a later thread with the same ID.
type Thread struct{ fd int }

// Open returns a thread of a process. If there is none, it is Gone.
func Open(pid, tid int) Thread {
	fd, _ := unix.Open("/proc/"+strconv.Itoa(pid)+"/task/"+strconv.Itoa(tid)+"/status", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	return Thread{fd}
}

// Close releases the file.
func (t Thread) Close() { _ = unix.Close(t.fd) }

// Status looks at the thread.
func (t Thread) Status() Status {
	var buffer [8192]byte
	n, _ := unix.Pread(t.fd, buffer[:], 0)
	text := buffer[:max(n, 0)]
	state := field(text, "\nState:\t")
	if len(state) == 0 {
		return Status{}
	}
	status := Status{
		State: Running, Parent: number(text, "\nPPid:\t"),
		Switches: number(text, "\nvoluntary_ctxt_switches:\t") + number(text, "\nnonvoluntary_ctxt_switches:\t"),
	}
	switch state[0] {
	case 'S', 'Z', 'X':
		status.State = Asleep
	case 'T', 't':
		status.State = Stopped
	}
	return status
}

func field(text []byte, name string) []byte {
	_, rest, _ := bytes.Cut(text, []byte(name))
	value, _, _ := bytes.Cut(rest, []byte("\n"))
	return value
}

func number(text []byte, name string) int {
	value, _ := strconv.Atoi(string(field(text, name)))
	return value
}

// Look is one look at the first thread of a process.
func Look(pid int) Status {
	thread := Open(pid, pid)
	defer thread.Close()
	return thread.Status()
}

// Name returns the name of a process's program.
func Name(pid int) string {
	name, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/comm")
	return string(bytes.TrimSpace(name))
}

// Processes returns the IDs of all that there are, in order.
func Processes() []int { return list("/proc") }

// Threads returns the IDs of a process's threads.
func Threads(pid int) []int { return list("/proc/" + strconv.Itoa(pid) + "/task") }

func list(path string) (ids []int) {
	entries, _ := os.ReadDir(path) // The process has ended.
	for _, entry := range entries {
		if id, err := strconv.Atoi(entry.Name()); err == nil {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// Births tells whether any thread or process has been made.
type Births struct{ file *os.File }

// OpenBirths fails if there is no /proc.
func OpenBirths() (Births, error) {
	file, err := os.Open("/proc/loadavg")
	return Births{file}, err
}

// Latest returns the ID that was given out last.
func (b Births) Latest() int {
	var buffer [128]byte
	n, _ := unix.Pread(int(b.file.Fd()), buffer[:], 0)
	text := bytes.TrimSpace(buffer[:max(n, 0)])
	id, _ := strconv.Atoi(string(text[bytes.LastIndexByte(text, ' ')+1:]))
	return id
}

// Close releases the file.
func (b Births) Close() error { return b.file.Close() }
