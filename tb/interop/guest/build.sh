#!/bin/sh
# Usage: build.sh DIR
# Writes a Soft-RoCE guest (DIR/vmlinuz, DIR/initrd) and the peer program
# (DIR/peer). Debian's kernel and busybox are unpacked, never installed, so this
# needs no root. KERNEL_PACKAGE names another kernel than Debian's current one,
# and RDMA_CORE the absolute prefix of another rdma-core for the peer program.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1"
out=$(cd "$1" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root

unpack() {
	mkdir -p "$out/packages/$1"
	(
		cd "$out/packages/$1"
		ls ./*.deb >/dev/null 2>&1 || apt-get download "$1"
		dpkg-deb -x ./*.deb "$work/unpacked"
	)
}

# Copies a module after those that it depends on, and lists it in that order.
add_module() {
	[ ! -e "$root/modules/$1.ko" ] || return 0
	file=$(find "$work/unpacked" -name "$(echo "$1" | sed 's/[-_]/[-_]/g').ko*")
	case $file in
	'') return 0 ;; # built into the kernel
	*.xz) xz -dc "$file" >"$root/modules/$1.ko" ;;
	*) cp "$file" "$root/modules/$1.ko" ;;
	esac
	for dependency in $(tr '\0' '\n' <"$root/modules/$1.ko" | sed -n 's/^depends=//p' | tr ',-' ' _'); do
		add_module "$dependency"
	done
	echo "$1" >>"$root/modules/order"
}

# Copies files, and the libraries that they link to, under the paths they have here.
add_files() {
	for file in "$@" $(ldd "$@" 2>/dev/null | grep -o '/[^ :]* (' | tr -d '('); do
		cp -L --parents "$file" "$root"
	done
}

kernel=${KERNEL_PACKAGE:-$(apt-cache depends linux-image-amd64 2>/dev/null | sed -n 's/.*Depends: \(linux-image-.*\)/\1/p')}
if [ -z "$kernel" ]; then
	echo "apt knows no linux-image-amd64: the guest needs Debian on x86-64, after 'apt-get update'" >&2
	exit 2
fi
unpack "$kernel"
unpack busybox-static
busybox=$(find "$work/unpacked" -type f -path '*/bin/busybox')

"${CC:-cc}" -O2 -Wall -Wextra -Werror -o "$out/peer" "$here/peer.c" ${RDMA_CORE:+"-L$RDMA_CORE/lib" "-Wl,--disable-new-dtags,-rpath,$RDMA_CORE/lib"} -libverbs

mkdir -p "$root/bin" "$root/dev" "$root/proc" "$root/sys" "$root/modules"
for module in virtio_pci virtio_net virtio_console 8021q crc32_generic rdma_rxe rdma_ucm; do add_module $module; done

rdma=$(PATH=$PATH:/usr/sbin:/sbin command -v rdma)
programs=$(for name in rping ucmatose udaddy rdma_server rdma_client; do command -v $name; done)
libraries=/usr/lib/x86_64-linux-gnu
# The provider and libgcc_s are loaded at run time, so ldd does not list them.
add_files "$rdma" $programs $libraries/libibverbs.so.1 $libraries/libibverbs/librxe-rdmav*.so $libraries/libgcc_s.so.1
cp --parents /etc/libibverbs.d/rxe.driver "$root"
if [ -n "${RDMA_CORE:-}" ]; then
	add_files "$RDMA_CORE/lib/libibverbs.so.1" "$RDMA_CORE"/lib/libibverbs/librxe-rdmav*.so "$RDMA_CORE/etc/libibverbs.d/rxe.driver"
fi
cp "$busybox" "$rdma" $programs "$out/peer" "$root/bin"
install -m 755 "$here/init" "$root/init"

cp "$work"/unpacked/boot/vmlinuz-* "$out/vmlinuz"
(cd "$root" && find . | "$busybox" cpio -o -H newc) >"$out/initrd.part"
mv "$out/initrd.part" "$out/initrd"
