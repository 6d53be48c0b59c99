#!/bin/sh
# Runs in the guest. It exports /srv, where the samples are, over NFS on the
# loopback interface, and runs the tests with the samples read through NFS.
set -eu
uname -sr
for dir in /tmp /run /mnt /var/lib/nfs; do
	mount -t tmpfs none "$dir"
done
ln -s /proc/self/fd /dev/fd 2>/dev/null || true
ln -sf /proc/self/mounts /etc/mtab # which fusermount3 reads
modprobe -a fuse nfsd
ip link set lo up

touch /var/lib/nfs/etab
mount -t nfsd none /proc/fs/nfsd
rpcbind
exportfs -o rw,no_root_squash,fsid=0 127.0.0.1:/srv
rpc.mountd
rpc.nfsd --host 127.0.0.1 --grace-time 10 # a new server opens no files for that many seconds

# With noatime, a read does not make the client fetch a file's attributes again.
mkdir /srv/e2e /mnt/v4 /mnt/v3
mount -t nfs -o vers=4.2,noatime 127.0.0.1:/ /mnt/v4
mount -t nfs -o vers=3,nolock,noatime,actimeo=600 127.0.0.1:/srv /mnt/v3
grep ' nfs4\? ' /proc/mounts

cd /mnt/v4/e2e # the tests look for ../testdata
CI=true xargs -0 -a /srv/arguments /srv/e2e.test -test.timeout 2h \
	-binary /srv/shardfs -patience 5m -nfs-export /srv -nfs-mounts /mnt/v4,/mnt/v3
