//go:build interop

package interop

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/hcasim/hcasim/cosim/client"
	"github.com/hcasim/hcasim/internal/ibcm"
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

// A network is an IP version on a VLAN, with the addresses that the two sides have there.
type network struct {
	name       string
	rtl, guest netip.Addr
	vlan       uint16
}

var (
	untaggedIPv4 = network{"IPv4", client.IP(0), client.IP(99), 0}
	untaggedIPv6 = network{"IPv6", client.IPv6(0), client.IPv6(99), 0}
	taggedIPv4   = network{"TaggedIPv4", client.IP(0), client.IP(99), 100}
	taggedIPv6   = network{"TaggedIPv6", client.IPv6(0), client.IPv6(99), 100}
)

// flags are those of a simulator with one adapter on the network, and a cable for the guest.
func (n network) flags(pcap string) []string {
	version := map[bool]string{false: "4", true: "6"}[n.rtl.Is6()]
	return []string{"--nodes", "1", "--qemu", "cable", "--pcap", pcap, "--ip", version, "--vlan", fmt.Sprint(n.vlan)}
}

func pcapOf(t *testing.T) string {
	t.Helper()
	return guestFile(t, strings.ReplaceAll(t.Name(), "/", "-")+".pcap")
}

// startGuest starts Soft-RoCE with its network card on the Unix socket cable, and returns the input and output of its program.
func startGuest(t *testing.T, on network, cable, program string) net.Conn {
	t.Helper()
	control, guestEnd := socketPair(t)
	// On a busy host the kernel's check of its timer misses its ticks, and panics.
	qemu := testcmd.New(t, "qemu-system-x86_64",
		"-accel", "tcg", "-m", "384", "-nodefaults", "-display", "none", "-no-reboot", "-serial", "stdio",
		"-kernel", guestFile(t, "vmlinuz"), "-initrd", guestFile(t, "initrd"),
		"-append", fmt.Sprintf("console=ttyS0 quiet no_timer_check panic=-1 address=%v vlan=%d program=%s", ibcm.Subnet(on.guest), on.vlan, program),
		"-netdev", "stream,id=cable,server=off,addr.type=unix,addr.path="+strings.ReplaceAll(cable, ",", ",,"),
		"-device", "virtio-net-pci,netdev=cable,romfile=",
		"-chardev", "socket,id=control,fd=3",
		"-device", "virtio-serial-pci", "-device", "virtserialport,chardev=control,nr=1")
	qemu.ExtraFiles = []*os.File{guestEnd}
	require.NoError(t, qemu.Start())
	require.NoError(t, guestEnd.Close())
	return control
}
