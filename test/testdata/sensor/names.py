"""Makes, moves, changes and removes names."""

import ctypes
import os

AT_FDCWD, RENAME_EXCHANGE = -100, 2

os.mkdir("dir", 0o750)
os.close(os.open("dir/a", os.O_CREAT | os.O_WRONLY, 0o640))
os.link("dir/a", "b")
os.symlink("../nowhere", "c")
os.rename("b", "d")
assert ctypes.CDLL(None).renameat2(AT_FDCWD, b"c", AT_FDCWD, b"d", RENAME_EXCHANGE) == 0
os.chmod("dir/a", 0o4755)
os.chown("dir/a", 1234, -1)
os.unlink("dir/a")
os.rmdir("dir")
os.mkdir("/dev/shm/x", 0o755)
os.mkdir("/dev/shm/x/y", 0o755)
os.mknod("/dev/shm/x/old", 0o600)
os.link("/dev/shm/x/old", "/dev/shm/x/y/new")
