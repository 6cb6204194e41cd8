package launch

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	// self is this executable, even if its file has been replaced.
	self = "/proc/self/exe"
	// confiner is the name under which this executable sets up the new network, and then becomes the command.
	confiner = "hcasim-netns"
	// interfaceName has the addresses. Some stacks pass over those of the loopback.
	interfaceName = "sim0"
)

// A confinement is a command in user and network namespaces of its own.
type confinement struct {
	addresses []netip.Addr
	// settings are for the command's environment, and not yet the confiner's.
	settings []string
	path     string
	args     []string
}

// command passes the confinement as arguments, with an empty one after each list.
func (c confinement) command() *exec.Cmd {
	args := []string{confiner}
	for _, address := range c.addresses {
		args = append(args, address.String())
	}
	return &exec.Cmd{
		Path: self, Args: slices.Concat(args, []string{""}, c.settings, []string{"", c.path}, c.args),
		SysProcAttr: &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
			UidMappings: []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}},
			AmbientCaps: []uintptr{unix.CAP_NET_ADMIN},
		},
	}
}

func parseConfinement(words []string) (c confinement) {
	list := func() []string {
		end := slices.Index(words, "")
		defer func() { words = words[end+1:] }()
		return words[:end]
	}
	for _, address := range list() {
		c.addresses = append(c.addresses, netip.MustParseAddr(address))
	}
	c.settings = list()
	c.path, c.args = words[0], words[1:]
	return c
}

// Only init is sure to run on the first thread, which alone has the order to die with the parent.
func init() {
	if os.Args[0] == confiner {
		fmt.Fprintln(os.Stderr, "hcasim:", parseConfinement(os.Args[1:]).enter())
		os.Exit(2)
	}
}

// enter returns only if it fails.
func (c confinement) enter() error {
	if err := addInterface(c.addresses); errors.Is(err, fs.ErrPermission) {
		return forbidden(err)
	} else if err != nil {
		return fmt.Errorf("--netns: making the interface %s, which needs the kernel's veth module: %w", interfaceName, err)
	}
	// With nothing to inherit, the command has no more rights than it would have outside.
	header, capabilities := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
	err := unix.Capget(&header, &capabilities[0])
	capabilities[0].Inheritable = 0
	err = errors.Join(err, unix.Capset(&header, &capabilities[0]))
	for _, setting := range c.settings {
		name, value, _ := strings.Cut(setting, "=")
		err = errors.Join(err, os.Setenv(name, value))
	}
	if err != nil {
		return fmt.Errorf("--netns: %w", err)
	}
	ignoreAsAtStart()
	if err = syscall.Exec(c.path, c.args, os.Environ()); errors.Is(err, syscall.ENOEXEC) {
		err = syscall.Exec(shell, asScript(c.path, c.args), os.Environ())
	}
	return fmt.Errorf("cannot run %s: %w", c.args[0], err)
}

// addInterface makes a veth pair, as many kernels lack dummy links. Its far end only gives it a carrier.
func addInterface(addresses []netip.Addr) error {
	pair := &netlink.Veth{LinkAttrs: netlink.NewLinkAttrs(), PeerName: interfaceName + "-end", PeerTxQLen: -1}
	pair.Name = interfaceName
	if err := netlink.LinkAdd(pair); err != nil {
		return err
	}
	for _, address := range addresses {
		mask := net.CIDRMask(24, 32)
		if address.Is6() {
			mask = net.CIDRMask(64, 128)
		}
		err := netlink.AddrAdd(pair, &netlink.Addr{IPNet: &net.IPNet{IP: address.AsSlice(), Mask: mask}, Flags: unix.IFA_F_NODAD})
		// A kernel without IPv6 keeps only TCP from those addresses.
		if err != nil && (address.Is4() || !errors.Is(err, syscall.EOPNOTSUPP)) {
			return err
		}
	}
	for _, name := range []string{"lo", pair.PeerName, pair.Name} {
		if err := netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: name}}); err != nil {
			return err
		}
	}
	return nil
}

// explainRefusal knows the errors with which kernels refuse a namespace.
func explainRefusal(err error) error {
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EINVAL) {
		return forbidden(errors.Unwrap(err))
	}
	return err
}

// forbidden does not wrap its cause, whose ENOSPC is not about a disk.
func forbidden(cause error) error {
	return errors.New("--netns: this machine does not allow user namespaces (" + cause.Error() + `). To allow them:
  on Ubuntu:   sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
  elsewhere:   sudo sysctl user.max_user_namespaces=15000 kernel.unprivileged_userns_clone=1
  in Docker:   docker run --security-opt seccomp=unconfined --security-opt apparmor=unconfined`)
}
