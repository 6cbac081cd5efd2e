#!/bin/bash
# Changes files in every roundabout way that ordinary work does.
set -eu
cd /job
mv sub renamed && echo more >>renamed/uploaded
git init -q repo && cp -a /etc/apt repo/ && git -C repo add . && git -C repo -c user.name=n -c user.email=n@example commit -qm one && git -C repo gc -q
mv repo /srv/repo

# The template's own: copied up, moved, emptied, replaced and linked.
touch /etc/issue && chmod 600 /etc/host.conf && chown user /etc/debian_version && : >/etc/motd && sed -i s/root/toor/ /etc/group-
mv /usr/share/base-files /opt/moved && mv /opt/moved /opt/again && rm /opt/again/motd && mkdir /usr/share/base-files && echo x >/usr/share/base-files/motd
rm -r /etc/skel && ln -s /nowhere /etc/skel
ln /etc/shells /job/link && echo /bin/x >>/job/link && rm /job/link
touch /tmp/a /usr/bin/passwd
useradd --create-home other
mkfifo fifo && fallocate -l 1M allocated && truncate -s 5M sparse
(ulimit -c 100 && sh -c 'kill -SEGV $$') || true

python3 - <<'END'
import compileall, ctypes, mmap, os, socket, sqlite3, struct
os.mkdir("code")
open("code/m.py", "w").write("x = 1")
compileall.compile_dir("code", quiet=1)
db = sqlite3.connect("state.db")
db.executescript("pragma journal_mode=wal; create table t(x); insert into t values (1);")
with open("/etc/issue.net", "r+b") as f:
    mmap.mmap(f.fileno(), 0)[0] = 0
socket.socket(socket.AF_UNIX).bind("socket")
nameless = os.open(".", os.O_TMPFILE | os.O_WRONLY)
os.write(nameless, b"x")
os.link(f"/proc/self/fd/{nameless}", "named", src_dir_fd=nameless, follow_symlinks=True)
assert ctypes.CDLL(None).renameat2(-100, b"/job/code", -100, b"/etc/default", 2) == 0
acl = struct.pack("<I" + "HHI" * 3, 2, 1, 7, 0, 4, 0, 0, 32, 0, 0)
try:
    os.setxattr("/etc/bash.bashrc", "system.posix_acl_access", acl)
except OSError:
    pass
socket.socket().connect_ex(("192.0.2.1", 443))
socket.socket(socket.AF_INET6).connect_ex(("::ffff:192.0.2.1", 443))
for _ in range(22):
    os.mkdir("d" * 200)
    os.chdir("d" * 200)
open("deep", "w").write("x")
os.rename("../" + "d" * 200, "/job/surfaced")
os._exit(0)
END
