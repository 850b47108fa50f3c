"""A long, lossy cable between two new TUN devices, near and far: delay.py ONE_WAY_MS LOSS_PERCENT

It stands in for netem, which many kernels lack. Prints a line once the devices exist.
"""

import collections
import fcntl
import os
import random
import select
import struct
import sys
import time

TUNSETIFF = 0x400454CA
TUN_WITHOUT_HEADER = 0x1001


def device(name: bytes) -> int:
    tun = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    fcntl.ioctl(tun, TUNSETIFF, struct.pack("16sH22x", name, TUN_WITHOUT_HEADER))
    return tun


def main() -> None:
    delay, loss = float(sys.argv[1]) / 1000, float(sys.argv[2]) / 100
    near, far = device(b"near"), device(b"far")
    print("ready", flush=True)
    flying: collections.deque[tuple[float, int, bytes]] = collections.deque()
    while True:
        wait = max(flying[0][0] - time.monotonic(), 0) if flying else None
        try:
            for source in select.select([near, far], [], [], wait)[0]:
                for _ in range(64):
                    packet = os.read(source, 2048)
                    if random.random() >= loss:
                        flying.append((time.monotonic() + delay, far if source == near else near, packet))
        except BlockingIOError:
            pass
        while flying and flying[0][0] <= time.monotonic():
            _, target, packet = flying.popleft()
            try:
                os.write(target, packet)
            except OSError:
                pass  # That device is not up yet.


if __name__ == "__main__":
    main()
