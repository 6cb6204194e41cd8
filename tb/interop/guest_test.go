//go:build interop

package interop

import (
	"bytes"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// guestDir is where `make interop` has put the output of guest/build.sh.
const guestDir = "../../build/guest"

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

// bootGuest starts Soft-RoCE at an address, with its network card on the Unix socket cable.
func bootGuest(t *testing.T, address, cable string) *peer {
	t.Helper()
	require.FileExists(t, filepath.Join(guestDir, "initrd"), "`make interop` builds the guest")
	control, guestEnd := socketPair(t)
	qemu := exec.CommandContext(t.Context(), "qemu-system-x86_64",
		"-accel", "tcg", "-m", "384", "-nodefaults", "-display", "none", "-no-reboot", "-serial", "stdio",
		"-kernel", filepath.Join(guestDir, "vmlinuz"), "-initrd", filepath.Join(guestDir, "initrd"),
		"-append", "console=ttyS0 quiet panic=-1 address="+address,
		"-netdev", "stream,id=cable,server=off,addr.type=unix,addr.path="+strings.ReplaceAll(cable, ",", ",,"),
		"-device", "virtio-net-pci,netdev=cable,romfile=,mac=52:54:00:00:00:"+address[len(address)-2:],
		"-chardev", "socket,id=control,fd=3",
		"-device", "virtio-serial-pci", "-device", "virtserialport,chardev=control,nr=1")
	var console bytes.Buffer
	qemu.Stdout, qemu.Stderr, qemu.ExtraFiles = &console, &console, []*os.File{guestEnd}
	require.NoError(t, qemu.Start())
	require.NoError(t, guestEnd.Close())
	t.Cleanup(func() {
		_ = qemu.Wait() // killed with the test's context
		if t.Failed() {
			t.Logf("the guest's console:\n%s", &console)
		}
	})
	return openPeer(t, "Soft-RoCE", control)
}
