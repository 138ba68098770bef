#!/usr/bin/env bash
# Makes the disk, kernel and initramfs of the virtual machine in which kubernetes_cluster.py runs a
# kubelet, in build/kubernetes/machine. scripts/interop runs it as root, after it has installed
# Kubernetes in build/kubernetes.

set -euo pipefail
cd "$(dirname "$0")/../../build/kubernetes"
umask 022
rm -rf machine.draft
mkdir machine.draft
root=machine.draft/root

# shellcheck disable=SC2016 # A hook gets the root as its $1.
mmdebstrap --quiet --mode=unshare --variant=apt \
  --include=tiny-initramfs,linux-image-cloud-amd64,containerd,runc,iptables,iproute2,mount,busybox-static \
  --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt=force-unsafe-io \
  --setup-hook='mkdir -p "$1/etc/tiny-initramfs"' \
  --setup-hook='echo AUTO_MODULES=no MICROCODE=no INCLUDE_MODULES=virtio_pci,virtio_blk \
    >"$1/etc/tiny-initramfs/tiny-initramfs.conf"' \
  bookworm $root
: >$root/etc/resolv.conf
cp bin/{kubelet,kube-proxy} $root/usr/local/bin
mkdir -p $root/opt/cni/bin
cp lib/cni/{bridge,host-local,loopback} $root/opt/cni/bin

# The test gives the machine its settings, and the script that starts it, in a tar archive.
cat >$root/init <<'END'
#!/bin/sh
tar -xf /dev/vdb -C / && exec sh /etc/kubernetes/start.sh
END
chmod +x $root/init

cp $root/boot/vmlinuz-* machine.draft/kernel
cp $root/boot/initrd.img-* machine.draft/initramfs
cp $root/bin/busybox machine.draft
mke2fs -q -t ext4 -d $root machine.draft/disk 12G
rm -rf $root
mv machine.draft machine
