"""Writes to existing, empty files in every indirect way."""

import mmap
import os

for name in (
    "symlinked",
    "linked",
    "mapped",
    "copied",
    "sent",
    "allocated",
    "opened",
    "twice",
    "shared",
):
    os.mknod(name)
source = os.open("source", os.O_RDONLY | os.O_CREAT)
os.truncate("source", 10)

os.symlink("symlinked", "symlink")
os.write(os.open("symlink", os.O_WRONLY), b"x")
os.link("linked", "link")
os.write(os.open("link", os.O_WRONLY), b"x")
print(os.stat("linked").st_ino)
os.truncate("mapped", 1)
mmap.mmap(os.open("mapped", os.O_RDWR), 1)[0] = 1
os.copy_file_range(source, os.open("copied", os.O_WRONLY), 10)
os.sendfile(os.open("sent", os.O_WRONLY), source, 0, 10)
os.posix_fallocate(os.open("allocated", os.O_WRONLY), 0, 10)
os.open("opened", os.O_RDWR)
for _ in range(2):
    fd = os.open("twice", os.O_WRONLY)
    for _ in range(5):
        os.write(fd, b"x")
    os.close(fd)

fd = os.open("shared", os.O_WRONLY)
os.write(fd, b"parent")
if os.fork() == 0:
    os.write(fd, b"child")
    os._exit(0)
os.wait()

for fd in (
    os.pipe()[1],
    os.openpty()[1],
    os.open("/dev/null", os.O_WRONLY),
    os.eventfd(0),
):
    os.write(fd, b"12345678")
