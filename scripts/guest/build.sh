#!/bin/sh
# Makes the disk, kernel and initrd of a Debian guest with Linux 5.10 or 6.1:
# scripts/guest/build.sh bin/guest/5.10 5.10
set -eu
dir=$1
case $2 in
5.10) release=bullseye ;;
6.1) release=bookworm ;;
*) echo "no guest has Linux $2; there are 5.10 and 6.1" >&2 && exit 2 ;;
esac
mkdir -p "$dir"

# The guest has no network, so it goes without security updates.
mmdebstrap --variant=essential --architectures=amd64 --format=ext2 \
	--include=linux-image-cloud-amd64,curl,make,nfs-kernel-server,fuse3,iproute2,mount,procps,rsync \
	--customize-hook="download /vmlinuz '$dir/vmlinuz'" \
	--customize-hook="download /initrd.img '$dir/initrd.img'" \
	--customize-hook="copy-in '$(dirname "$0")/init.sh' /" \
	"$release" "$dir/root.partial" http://deb.debian.org/debian
mv "$dir/root.partial" "$dir/root.img"
