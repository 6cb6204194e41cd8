package hostmem

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// sharedBytes is the size of a new file. Only pages that are used take memory.
	sharedBytes = 16 << 30
	// viewBytes is the grain in which a file is given address space.
	viewBytes = 32 << 20
	// headroomBytes of address space must be left beside a view. The Go runtime
	// cannot report that it has none; it ends the process.
	headroomBytes = 256 << 20
)

// Shared is a sparse file of memory that a client and its server both map, as
// much of it as they use. Its methods are safe for concurrent use.
type Shared struct {
	file *os.File
	info os.FileInfo
	// opened is guarded by the lock of open.
	opened int

	mu    sync.Mutex
	views []*view
}

// A view stays mapped without users, until another takes its place. So memory
// that is touched just after it was freed does no harm.
type view struct {
	offset uint64
	memory []byte
	users  int
}

func (v *view) end() uint64 { return v.offset + uint64(len(v.memory)) }

// open lets both ends in one process use the same views, so that a page takes
// address space, and counts as resident, once.
var open struct {
	sync.Mutex
	files []*Shared
}

// NewShared makes a file and seals its size: if a client could shrink it, DMA would kill the server.
func NewShared() (*Shared, error) {
	fd, err := unix.MemfdCreate("hcasim", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), "shared memory")
	var limit unix.Rlimit
	if err = unix.Getrlimit(unix.RLIMIT_FSIZE, &limit); err == nil {
		err = file.Truncate(int64(min(sharedBytes, limit.Cur)))
	}
	if err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_SEAL)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return OpenShared(file)
}

// OpenShared takes over a file that NewShared made, in any process.
func OpenShared(file *os.File) (*Shared, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	open.Lock()
	defer open.Unlock()
	if i := slices.IndexFunc(open.files, func(s *Shared) bool { return os.SameFile(s.info, info) }); i >= 0 {
		open.files[i].opened++
		return open.files[i], file.Close()
	}
	s := &Shared{file: file, info: info, opened: 1}
	open.files = append(open.files, s)
	return s, nil
}

// File returns the file, for passing to a client.
func (s *Shared) File() *os.File { return s.file }

// Size returns the size of the file.
func (s *Shared) Size() uint64 { return uint64(s.info.Size()) }

// Use returns bytes of the file, which stay mapped until Release or Close.
func (s *Shared) Use(offset, length uint64) ([]byte, error) {
	if offset >= s.Size() || length == 0 || length > s.Size()-offset {
		return nil, fmt.Errorf("%d bytes at offset %#x are not within the shared memory", length, offset)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.views, func(v *view) bool { return v.offset <= offset && offset+length <= v.end() })
	if i < 0 {
		if err := s.addView(offset/viewBytes*viewBytes, min((offset+length+viewBytes-1)/viewBytes*viewBytes, s.Size())); err != nil {
			return nil, fmt.Errorf("no address space for %d more bytes of host memory (see ulimit -v): %w", length, err)
		}
		i = len(s.views) - 1
	}
	v := s.views[i]
	v.users++
	return v.memory[offset-v.offset:][:length:length], nil
}

func (s *Shared) addView(offset, end uint64) error {
	s.views = slices.DeleteFunc(s.views, func(v *view) bool {
		return v.users == 0 && v.offset < end && offset < v.end() && unix.Munmap(v.memory) == nil
	})
	headroom, err := unix.Mmap(-1, 0, headroomBytes, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	if err != nil {
		return err
	}
	memory, err := unix.Mmap(int(s.file.Fd()), int64(offset), int(end-offset), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_NORESERVE)
	if err == nil {
		s.views = append(s.views, &view{offset: offset, memory: memory})
	}
	return errors.Join(err, unix.Munmap(headroom))
}

// find returns the view that memory starts in, if any, and its offset in the file.
func (s *Shared) find(memory []byte) (*view, uint64) {
	for _, v := range s.views {
		within := uintptr(unsafe.Pointer(unsafe.SliceData(memory))) - uintptr(unsafe.Pointer(unsafe.SliceData(v.memory)))
		if len(memory) > 0 && within < uintptr(len(v.memory)) {
			return v, v.offset + uint64(within)
		}
	}
	return nil, 0
}

// Offset returns where in the file memory is, unless it is from elsewhere.
func (s *Shared) Offset(memory []byte) (offset uint64, inside bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	v, offset := s.find(memory)
	return offset, v != nil
}

// Release undoes a Use. It ignores memory from elsewhere.
func (s *Shared) Release(memory []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if v, _ := s.find(memory); v != nil {
		v.users--
	}
}

// Close undoes NewShared or OpenShared. The last one unmaps all memory.
func (s *Shared) Close() error {
	open.Lock()
	defer open.Unlock()
	if s.opened--; s.opened > 0 {
		return nil
	}
	open.files = slices.DeleteFunc(open.files, func(other *Shared) bool { return other == s })
	s.mu.Lock()
	defer s.mu.Unlock()
	errs := []error{s.file.Close()}
	for _, v := range s.views {
		errs = append(errs, unix.Munmap(v.memory))
	}
	s.views = nil
	return errors.Join(errs...)
}
