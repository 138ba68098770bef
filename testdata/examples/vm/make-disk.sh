#!/usr/bin/env bash
# Makes build/vm/disk.img, a small bootable Debian with systemd, Python and dsec's guest program.
# Run it as root. It needs mmdebstrap, e2fsprogs, fdisk, mtools, syslinux and syslinux-common, and
# uses no loop device.
#
# The installed packages are kept in build/vm/root, so a second run only renews the guest program and
# takes seconds. Remove that folder to start afresh.

set -euo pipefail
project=$(realpath "$(dirname "$0")/../../..")
mkdir -p "$project/build/vm"
cd "$project/build/vm"
umask 022

readonly boot_start=1 boot_size=32 root_size=2048 # MiB

# There is no udev, and the initramfs only loads the disk's driver: under software emulation those
# two would take most of the boot.
install_debian() {
  rm -rf root.draft
  # shellcheck disable=SC2016 # A hook gets the root as its $1.
  mmdebstrap --mode=unshare --variant=apt \
    --include=systemd-sysv,tiny-initramfs,linux-image-cloud-amd64,python3 \
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/man/*' \
    --dpkgopt='path-exclude=/usr/share/locale/*' --dpkgopt=force-unsafe-io \
    --setup-hook='mkdir -p "$1/etc/tiny-initramfs"' \
    --setup-hook='echo AUTO_MODULES=no MICROCODE=no INCLUDE_MODULES=virtio_pci,virtio_blk \
      >"$1/etc/tiny-initramfs/tiny-initramfs.conf"' \
    bookworm root.draft
  mv root.draft root
}

configure_system() {
  echo vm >root/etc/hostname
  rm -f root/etc/resolv.conf # The host's.
  # An empty file is not a first boot, and gives each machine an id of its own.
  : >root/etc/machine-id
  mkdir -p root/etc/systemd/system/getty@tty1.service.d
  cat >root/etc/systemd/system/getty@tty1.service.d/autologin.conf <<'END'
[Service]
Type=simple
ExecStart=
ExecStart=-/sbin/agetty --autologin root --noclear %I linux
END
  # What udev would load. Not every kernel has them all.
  local module
  for module in evdev virtio_input xhci_pci usbhid hid_generic pvpanic_mmio virtio_balloon; do
    if modinfo --basedir root -k "$(ls root/lib/modules)" "$module" &>/dev/null; then
      echo "$module"
    fi
  done >root/etc/modules-load.d/devices.conf
  local unit
  for unit in serial-getty@.service getty-static.service timers.target e2scrub_reap.service \
    ldconfig.service modprobe@.service systemd-{firstboot,journal-catalog-update,journal-flush}.service \
    systemd-{binfmt,pstore,repart,sysusers,update-done,update-utmp,update-utmp-runlevel}.service \
    systemd-machine-id-commit.service dev-hugepages.mount sys-kernel-{config,debug,tracing}.mount \
    sys-fs-fuse-connections.mount; do
    ln -sf /dev/null "root/etc/systemd/system/$unit"
  done
}

# SYSLINUX on FAT can be installed into a plain file, which GRUB cannot.
write_boot_partition() {
  local disk=$1 partition=$1@@${boot_start}M
  mformat -i "$partition" -T $((boot_size * 2048)) -h 64 -s 32 -H $((boot_start * 2048)) ::
  mcopy -i "$partition" root/boot/vmlinuz-* ::vmlinuz
  mcopy -i "$partition" root/boot/initrd.img-* ::initrd
  mcopy -i "$partition" - ::syslinux.cfg <<'END'
DEFAULT debian
LABEL debian
  LINUX vmlinuz
  INITRD initrd
  APPEND root=/dev/vda2 rootfstype=ext4 rw console=tty1 console=ttyS0 quiet panic=-1 no_timer_check cryptomgr.notests
END
  syslinux --install --offset $((boot_start << 20)) "$disk"
  dd if=/usr/lib/syslinux/mbr/mbr.bin of="$disk" conv=notrunc status=none
}

write_disk() {
  local root_start=$((boot_start + boot_size))
  rm -f disk.draft
  truncate --size $((root_start + root_size))M disk.draft
  sfdisk --quiet --no-reread --no-tell-kernel disk.draft <<END
start=${boot_start}MiB, size=${boot_size}MiB, type=e, bootable
start=${root_start}MiB, type=linux
END
  write_boot_partition disk.draft
  mke2fs -q -t ext4 -d root -E offset=$((root_start << 20)) disk.draft "${root_size}M"
  mv disk.draft disk.img
}

[[ -d root ]] || install_debian
configure_system
"$project/build/dsec" guest install root
write_disk
