#!/bin/sh
# Makes the disk, kernel and initrd of a Debian 12 guest, which has Linux 6.1:
# scripts/guest/build.sh bin/guest
set -eu
dir=$1
mkdir -p "$dir"

mmdebstrap --variant=essential --architectures=amd64 --format=ext2 \
	--include=linux-image-cloud-amd64,nfs-kernel-server,fuse3,iproute2,mount,procps,rsync \
	--customize-hook="download /vmlinuz '$dir/vmlinuz'" \
	--customize-hook="download /initrd.img '$dir/initrd.img'" \
	--customize-hook="copy-in '$(dirname "$0")/init.sh' /" \
	bookworm "$dir/root.partial"
mv "$dir/root.partial" "$dir/root.img"
