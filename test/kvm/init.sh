#!/busybox sh
# shellcheck shell=dash
# PID 1 of the machine that run.sh emulates. It lays a disk of its own over the
# host's files, runs /command there, and writes its status to the second serial port.
set -e
/busybox mkdir -p /bin /dev /proc /host /disk /new
/busybox mount -t proc proc /proc
/busybox --install -s /bin
mount -t devtmpfs dev /dev
for module in /modules/*; do
	insmod "$module"
done

mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000,access=any host /host
mount -t ext4 /dev/vda /disk
mkdir /disk/changes /disk/work
mkdir -m 1777 /disk/tmp
mount -t overlay -o lowerdir=/host,upperdir=/disk/changes,workdir=/disk/work root /new
mount --bind /disk/tmp /new/var/tmp
mount -t proc proc /new/proc
mount -t sysfs sys /new/sys
mount -t cgroup2 cgroup /new/sys/fs/cgroup
mount -t tmpfs run /new/run
mount --move /dev /new/dev
ln -s /proc/self/fd /new/dev/fd
ip link set lo up
cp /busybox /command /new/run

# A plain chroot would keep jails from changing their root.
# shellcheck disable=SC2016 # for the next shell
exec switch_root /new /run/busybox sh -c '
	exec </dev/null 3>/dev/hvc0
	/run/busybox stty -opost <&3
	{ /bin/bash /run/command 2>&1; echo $? >/run/status; } 3>&- | /run/busybox cat >&3
	/run/busybox cat /run/status >/dev/ttyS1
	/run/busybox reboot -f'
