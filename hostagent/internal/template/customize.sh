#!/bin/sh
# Runs inside the new Debian root. What it leaves in /glassbox-boot goes to the
# template's folder, not into the image.
set -eu
mkdir /glassbox-boot
cd /glassbox-boot

# Exact kernel versions leave the archive, so ask the meta-package. The kernel
# is unpacked, not installed: the guest needs no boot loader or initrd tools.
kernel=$(apt-cache depends linux-image-6.12-cloud-amd64 | sed -n 's/^ *Depends: //p')
apt-get -q -o APT::Sandbox::User=root download "$kernel"
dpkg-deb --extract ./*.deb unpacked
cp unpacked/boot/vmlinuz-* kernel
order=10
for module in virtio_mmio virtio_blk libcrc32c erofs overlay failover net_failover virtio_net \
	vsock vmw_vsock_virtio_transport_common vmw_vsock_virtio_transport; do
	cp "$(find unpacked -name "$module.ko.xz")" "$order-$module.ko.xz"
	order=$((order + 1))
done
ls unpacked/lib/modules >kernel-release
# shellcheck disable=SC2016 # dpkg's own variables
format='${Package} ${Version} ${Architecture}\n'
{
	dpkg-query --show --showformat="$format"
	dpkg-deb --show --showformat="$format" ./*.deb
} >packages
rm -r unpacked ./*.deb

useradd --create-home --uid 1000 --shell /bin/bash user
echo 'user ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/user
chmod 440 /etc/sudoers.d/user
# The root is thrown away with the session, so pip may install into it.
rm /usr/lib/python3*/EXTERNALLY-MANAGED
# Nothing of the building host stays in the image.
echo glassbox >/etc/hostname
printf '127.0.0.1 localhost glassbox\n::1 localhost\n' >/etc/hosts
rm /etc/resolv.conf
echo 'nameserver 198.18.0.1' >/etc/resolv.conf
# PID 1 joins these with each session's authority, in /etc/glassbox. The second
# link keeps that authority when update-ca-certificates replaces the first.
mkdir /etc/glassbox
mv /etc/ssl/certs/ca-certificates.crt /usr/share/ca-certificates/bundle.pem
ln -s /etc/glassbox/bundle.pem /etc/ssl/certs/ca-certificates.crt
ln -s /etc/glassbox/authorities.pem /usr/local/share/ca-certificates/glassbox.crt
