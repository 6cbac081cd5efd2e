"""Mounts and changes root in namespaces of its own, and traces a child."""

import ctypes
import os
import signal

CLONE_NEWNS, CLONE_NEWUSER, PTRACE_SEIZE = 0x20000, 0x10000000, 0x4206
libc = ctypes.CDLL(None)

if (child := os.fork()) == 0:
    signal.pause()
assert libc.ptrace(PTRACE_SEIZE, child, None, None) == 0
os.kill(child, signal.SIGKILL)

assert libc.unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0
assert libc.mount(b"none", b"/mnt", b"tmpfs", 0, None) == 0
os.chroot("/work")
os.mknod("/nested/inside")
