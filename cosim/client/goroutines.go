package client

import (
	"bytes"
	"regexp"
	"runtime"
	"slices"
	"strconv"
)

// family is a goroutine and its descendants. Go shows what they are doing only in a dump of their stacks.
type family struct {
	// members has a verdict on each goroutine of the last dump, and on its parent.
	members map[int]bool
	root    int
	dump    []byte
}

var (
	goroutineHeader = regexp.MustCompile(`^goroutine (\d+) [^\[]*\[([^\],]*)`)
	// The states that only another goroutine, or the world outside, can end.
	blockedState = regexp.MustCompile(`^(chan |select|sync\.|synctest\.|IO wait|coroutine)`)
)

func currentGoroutine() int {
	var header [64]byte
	id, _ := describe(header[:runtime.Stack(header[:], false)])
	return id
}

func describe(stack []byte) (id int, state []byte) {
	if match := goroutineHeader.FindSubmatch(stack); match != nil {
		id, _ = strconv.Atoi(string(match[1]))
		state = match[2]
	}
	return id, state
}

// byTimer is the parent of a goroutine that a timer has started.
const byTimer = -1

// parentOf returns 0 for the first goroutine.
func parentOf(stack []byte) int {
	_, creation, created := bytes.Cut(stack, []byte("\ncreated by "))
	if !created {
		return 0
	}
	creation, _, _ = bytes.Cut(creation, []byte("\n"))
	_, number, _ := bytes.Cut(creation, []byte(" in goroutine "))
	if parent, err := strconv.Atoi(string(number)); err == nil {
		return parent
	}
	return byTimer
}

func (f *family) takeDump() []byte {
	for {
		if n := runtime.Stack(f.dump, true); n < len(f.dump) {
			return f.dump[:n]
		}
		f.dump = make([]byte, max(2*len(f.dump), 64<<10))
	}
}

// blocked reports whether every member is.
func (f *family) blocked() bool {
	// Where the line is broken, to wait for a stranger is the lesser harm.
	return !slices.ContainsFunc(f.survey(true), func(id int) bool { return f.members[id] })
}

// found takes the orphans that there are for strangers, such as those that an earlier test has left running.
func (f *family) found() { f.survey(false) }

// survey finds the members, and returns the goroutines that are not blocked, but for the callers of this method.
// adopt is the verdict on one whose parent has ended unseen.
func (f *family) survey(adopt bool) (busy []int) {
	parents := map[int]int{}
	for stack := range bytes.SplitSeq(f.takeDump(), []byte("\n\n")) {
		id, state := describe(stack)
		parents[id] = parentOf(stack)
		// The receiver of signals is in a system call for good.
		if !blockedState.Match(state) && !bytes.Contains(stack, []byte("client.(*family).survey")) && !bytes.Contains(stack, []byte("os/signal.loop")) {
			busy = append(busy, id)
		}
	}
	members := map[int]bool{0: false, byTimer: true, f.root: true}
	var isMember func(id int) bool
	isMember = func(id int) bool {
		member, known := members[id]
		if known {
			return member
		}
		if member, known = f.members[id]; !known {
			parent, alive := parents[id]
			member = alive && isMember(parent) || !alive && adopt
		}
		members[id] = member
		return member
	}
	for id := range parents {
		isMember(id)
	}
	f.members = members
	return busy
}
