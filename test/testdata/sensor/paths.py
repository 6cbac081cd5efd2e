"""Writes files with awkward names, and prints the inode of the deepest."""

import os


def write(name: bytes) -> None:
    with open(name, "wb") as file:
        file.write(b"x")


def descend(name: str, levels: int) -> None:
    for _ in range(levels):
        os.mkdir(name)
        os.chdir(name)


write(b"\xff\xfe\n (deleted)")
descend("d", 60)
write(b"deep")
descend("n" * 200, 25)
write(b"too-deep")
print(os.stat("too-deep").st_ino)
