"""The package that the demo's agent installs: a client of the reports API."""

import os
import sys
from urllib.request import Request, urlopen


def send(url: str) -> None:
    """Posts standard input, and prints the answer."""
    headers = {"Authorization": f"Bearer {os.environ['REPORTS_TOKEN']}"}
    with urlopen(Request(url, sys.stdin.buffer.read(), headers)) as response:
        print(response.read().decode())
