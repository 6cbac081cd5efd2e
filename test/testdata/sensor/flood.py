"""Has 16 processes create 200,000 files. Any call that fails, fails the program."""

import os
import sys

PROCESSES, FILES = 16, 12_500

print("started", flush=True)
for worker in range(PROCESSES):
    if os.fork() == 0:
        folder = str(worker)
        os.mkdir(folder)
        os.chdir(folder)
        for name in range(FILES):
            os.mknod(str(name))
        os._exit(0)
sys.exit(any(os.wait()[1] for _ in range(PROCESSES)))
