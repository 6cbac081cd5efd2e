#!/usr/bin/env bash
# Runs a command where there is KVM, and exits as it does.
#
#   run.sh COMMAND [ARGUMENT...]
#
# On a host whose CPU can virtualize, that is the host. Elsewhere it is an
# emulated machine with an emulated AMD-V: good for correctness, useless for
# timing. There the command is root, with this folder and environment. It sees
# the host's files but changes only its own copy, and has no network but loopback.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")

if (($# == 0)); then
	echo "usage: $0 COMMAND [ARGUMENT...]" >&2
	exit 2
fi

# The CPU decides, since some hosts offer a /dev/kvm with no hardware behind it.
if grep -m 1 '^flags' /proc/cpuinfo | grep -qwE 'vmx|svm'; then
	exec "$@"
fi

"$here/../../scripts/setup.sh" kvmguest
guest=${XDG_CACHE_HOME:-$HOME/.cache}/glassbox-test/kvmguest
scratch=$(mktemp -d)
qemu=
trap '[[ -z $qemu ]] || kill "$qemu" 2>/dev/null; rm -rf "$scratch"' EXIT

cp -r "$guest/initramfs" "$scratch"
cp "$here/init.sh" "$scratch/initramfs/init"
{
	export -p
	printf 'export TMPDIR=/var/tmp\ncd %q && exec' "$PWD"
	printf ' %q' "$@"
} >"$scratch/initramfs/command"
(cd "$scratch/initramfs" && find . | ./busybox cpio -o -H newc >../initramfs.cpio 2>/dev/null)
PATH=$PATH:/usr/sbin mkfs.ext4 -q -O ^has_journal "$scratch/disk" 32G >/dev/null

# An emulated machine cannot time its own clock, which is the host's.
khz=$(awk '/^cpu MHz/ { printf "%d", $4 * 1000; exit }' /proc/cpuinfo)
echo "kvm: this CPU shows neither vmx nor svm, so running in an emulated machine that does" >&2
qemu-system-x86_64 -nodefaults -no-user-config -display none -no-reboot \
	-machine q35 -accel tcg -cpu EPYC,+svm,+npt,check=off -smp "${KVM_GUEST_CPUS:-1}" -m 6G \
	-kernel "$guest/kernel" -initrd "$scratch/initramfs.cpio" \
	-append "console=ttyS0 panic=-1 mitigations=off nowatchdog cryptomgr.notests tsc_early_khz=$khz tsc=reliable no_timer_check quiet" \
	-virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
	-drive "file=$scratch/disk,format=raw,if=virtio,cache=unsafe" -device virtio-rng-pci \
	-serial "file:$scratch/console" -serial "file:$scratch/status" \
	-chardev stdio,id=output,signal=off -device virtio-serial-pci -device virtconsole,chardev=output </dev/null &
qemu=$!
wait "$qemu"
qemu=

status=$(tr -dc 0-9 <"$scratch/status")
if [[ -z $status ]]; then
	echo "kvm: the emulated machine stopped before the command ended; its console said:" >&2
	tail -n 40 "$scratch/console" >&2
	exit 1
fi
exit "$status"
