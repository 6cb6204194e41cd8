package keeper

// #include "table.h"
import "C"

import (
	"errors"
	"os"
	"regexp"
	"strconv"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	free    = C.SLOT_FREE
	claimed = C.SLOT_CLAIMED
	running = C.SLOT_RUNNING
	waiting = C.SLOT_WAITING
	parked  = C.SLOT_PARKED
	napping = C.SLOT_NAPPING
	library = C.SLOT_LIBRARY
	process = C.SLOT_PROCESS
)

type (
	table C.struct_clock_table
	slot  C.struct_clock_slot
)

func word[T ~uint32 | ~int32](field *T) *atomic.Uint32 {
	return (*atomic.Uint32)(unsafe.Pointer(field))
}

func long(field *C.uint64_t) *atomic.Uint64 { return (*atomic.Uint64)(unsafe.Pointer(field)) }

// createTable replaces the file that a dead simulator has left, whose programs may still have it mapped.
func createTable(config Config) (*table, error) {
	var namespace unix.Stat_t
	if err := unix.Stat("/proc/self/ns/pid", &namespace); err != nil {
		return nil, &os.PathError{Op: "stat", Path: "/proc/self/ns/pid", Err: err}
	}
	if err := unix.Unlink(config.Path); err != nil && !errors.Is(err, unix.ENOENT) {
		return nil, &os.PathError{Op: "remove", Path: config.Path, Err: err}
	}
	file, err := os.OpenFile(config.Path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // The mapping keeps it.
	// Written out, since a hole on a full disk would be a SIGBUS in somebody's program.
	var memory []byte
	if _, err = file.Write(make([]byte, C.sizeof_struct_clock_table)); err == nil {
		memory, err = unix.Mmap(int(file.Fd()), 0, C.sizeof_struct_clock_table, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	}
	if err != nil {
		return nil, errors.Join(err, os.Remove(config.Path))
	}
	t := (*table)(unsafe.Pointer(&memory[0]))
	t.version, t.simulator, t.pid_namespace = C.CLOCK_TABLE_VERSION, C.int32_t(os.Getpid()), C.uint64_t(namespace.Ino)
	t.post_cost, t.poll_cost = C.uint64_t(config.PostCost), C.uint64_t(config.PollCost)
	t.realtime, t.monotonic, t.counter_khz = wholeSeconds(unix.CLOCK_REALTIME), wholeSeconds(unix.CLOCK_MONOTONIC), counterKHz()
	return t, nil
}

func (t *table) unmap() error {
	return unix.Munmap(unsafe.Slice((*byte)(unsafe.Pointer(t)), C.sizeof_struct_clock_table))
}

// wholeSeconds has a program that rounds its readings round them alike in every run.
func wholeSeconds(clock int32) C.uint64_t {
	var now unix.Timespec
	_ = unix.ClockGettime(clock, &now) // Linux has both.
	return C.uint64_t(now.Sec) * C.uint64_t(time.Second)
}

// counterKHz is the rate in the processor's name, which UCX believes. Without one, programs measure it.
func counterKHz() C.uint64_t {
	info, _ := os.ReadFile("/proc/cpuinfo")
	if match := regexp.MustCompile(`model name.*@ ([1-9]\.\d+)GHz`).FindSubmatch(info); match != nil {
		ghz, _ := strconv.ParseFloat(string(match[1]), 64)
		return C.uint64_t(ghz*1e6 + 0.5)
	}
	return 1e6
}

// inUse returns the slots that have ever been claimed.
func (t *table) inUse() []slot {
	return unsafe.Slice((*slot)(&t.slots[0]), min(word(&t.used).Load(), C.CLOCK_SLOTS))
}

// The operations of futex(2).
const futexWait, futexWake = 0, 1

func wake(futex *atomic.Uint32) {
	_, _, _ = unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(futex)), futexWake, 1)
}

func await(futex *atomic.Uint32, value uint32, timeout time.Duration) {
	limit := unix.NsecToTimespec(int64(timeout))
	_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(futex)), futexWait, uintptr(value), uintptr(unsafe.Pointer(&limit)), 0, 0)
}

// poke sends a thread the clock library's signal. It fails only if the thread has ended.
func poke(pid, tid int) {
	info := struct {
		signal, errno, code, _, pid, uid, value int32
		_                                       [100]byte
	}{signal: int32(unix.SIGURG), code: -1 /* SI_QUEUE */, value: C.CLOCK_SIGNAL_VALUE}
	_, _, _ = unix.Syscall6(unix.SYS_RT_TGSIGQUEUEINFO, uintptr(pid), uintptr(tid), uintptr(unix.SIGURG), uintptr(unsafe.Pointer(&info)), 0, 0)
}

// release ends the wait of a slot that is still in this state.
func (s *slot) release(state uint32) {
	switch {
	case !word(&s.state).CompareAndSwap(state, running):
	case state == waiting:
		poke(int(s.pid), int(s.tid))
	default:
		wake(word(&s.state))
	}
}

func waits(state uint32) bool { return state == waiting || state == parked || state == napping }

func (t *table) publish(now, horizon time.Duration) {
	long(&t.horizon).Store(uint64(horizon))
	long(&t.now).Store(uint64(now))
}
