#!/bin/sh
# Runs the end-to-end tests in the guest that build.sh made, under emulation and
# without a network. Further arguments go to the tests:
# scripts/guest/run.sh bin/guest/6.1 -test.run NFS
set -eu
dir=$1
shift

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export CGO_ENABLED=0 GOARCH=amd64
mkdir "$work/files"
go build -o "$work/files/shardfs" ./cmd/shardfs
go test -c -o "$work/files/e2e.test" ./e2e
printf '%s\0' -test.v "$@" >"$work/files/arguments"
tar -cf "$work/files.tar" scripts/guest Makefile packaging testdata examples README.md docs CHANGELOG.md internal/calc/basis/builtin/README.md -C "$work/files" .

qemu-system-x86_64 -accel tcg -cpu max -smp 2 -m 3G -nic none -no-reboot \
	-display none -monitor none -serial stdio \
	-kernel "$dir/vmlinuz" -initrd "$dir/initrd.img" \
	-append 'console=ttyS0 quiet root=/dev/vda rw init=/init.sh panic=-1' \
	-drive "file=$dir/root.img,format=raw,if=virtio,snapshot=on" \
	-drive "file=$work/files.tar,format=raw,if=virtio,readonly=on" \
	</dev/null | tee "$dir/console.log"
grep -q '^guest exit status: 0' "$dir/console.log"
