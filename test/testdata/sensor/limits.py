"""Runs into each limit."""

import errno
import os
import signal

if os.fork() == 0:
    hoard = []
    while True:
        hoard.append(b"x" * (8 << 20))
assert os.wait()[1] == signal.SIGKILL

children, refused = [], 0
while refused < 100:
    try:
        children.append(os.posix_spawn("/bin/sleep", ["sleep", "600"], {}))
    except BlockingIOError:
        refused += 1
for child in children:
    os.kill(child, signal.SIGKILL)
    os.wait()

fd, full = os.open("filler", os.O_WRONLY | os.O_CREAT), 0
while full < 20:
    try:
        os.write(fd, bytes(1 << 20))
    except OSError as error:
        assert error.errno == errno.ENOSPC
        full += 1
os.unlink("filler")
os.close(fd)
