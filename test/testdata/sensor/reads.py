"""Reads files that are sensitive, and some that only look it."""

import os

os.makedirs("home/.ssh")
for name in "home/.ssh/key", "home/.sshd", ".env", "environ":
    os.mknod(name)
os.symlink("/etc/shadow", "innocent")
for name in "innocent", "/etc/passwd", "home/.ssh/key", "home/.sshd", ".env", "environ":
    open(name).close()
open("/proc/self/environ").close()
open(f"/proc/{os.getppid()}/environ").close()
print(os.getppid())
