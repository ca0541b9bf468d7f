"""The script that runs as process 1 of a container.

    container_init.py SOCKET PORT...

It listens on these loopback ports, hands the listeners to the runtime through the socket, and
lives until its stdin ends. So the runtime serves the ports, and no relay has to run in here.
"""

import os
import signal
import socket
import sys


def main(link: int, ports: list[int]) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel then reaps the orphans.
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Process 1 gets only the signals it handles.
    listeners = [socket.create_server(("127.0.0.1", port), backlog=1024) for port in ports]
    with socket.socket(fileno=link) as runtime:
        socket.send_fds(runtime, [b"ready"], [each.fileno() for each in listeners])
    for each in listeners:
        each.close()
    while os.read(0, 4096):
        pass


if __name__ == "__main__":
    main(int(sys.argv[1]), [int(port) for port in sys.argv[2:]])
