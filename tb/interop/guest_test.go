//go:build interop

package interop

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/hcasim/hcasim/internal/testcmd"
)

// guestFile names a file in the folder where `make interop` has put the output of guest/build.sh.
func guestFile(t *testing.T, name string) string {
	t.Helper()
	dir, err := filepath.Abs("../../build/guest")
	require.NoError(t, err)
	require.FileExists(t, filepath.Join(dir, "initrd"), "`make interop` builds the guest")
	return filepath.Join(dir, name)
}

// socketPair returns a connection, and its other end for a child process.
func socketPair(t *testing.T) (net.Conn, *os.File) {
	t.Helper()
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	ours, theirs := os.NewFile(uintptr(fds[0]), "ours"), os.NewFile(uintptr(fds[1]), "theirs")
	conn, err := net.FileConn(ours)
	require.NoError(t, err)
	require.NoError(t, ours.Close())
	t.Cleanup(func() { _ = conn.Close() })
	return conn, theirs
}

const guestAddress = "192.0.2.100"

// startGuest starts Soft-RoCE with its network card on the Unix socket cable, and returns the input and output of its program.
func startGuest(t *testing.T, cable, program string) net.Conn {
	t.Helper()
	control, guestEnd := socketPair(t)
	qemu := testcmd.New(t, "qemu-system-x86_64",
		"-accel", "tcg", "-m", "384", "-nodefaults", "-display", "none", "-no-reboot", "-serial", "stdio",
		"-kernel", guestFile(t, "vmlinuz"), "-initrd", guestFile(t, "initrd"),
		"-append", "console=ttyS0 quiet panic=-1 address="+guestAddress+" program="+program,
		"-netdev", "stream,id=cable,server=off,addr.type=unix,addr.path="+strings.ReplaceAll(cable, ",", ",,"),
		"-device", "virtio-net-pci,netdev=cable,romfile=",
		"-chardev", "socket,id=control,fd=3",
		"-device", "virtio-serial-pci", "-device", "virtserialport,chardev=control,nr=1")
	qemu.ExtraFiles = []*os.File{guestEnd}
	require.NoError(t, qemu.Start())
	require.NoError(t, guestEnd.Close())
	return control
}
