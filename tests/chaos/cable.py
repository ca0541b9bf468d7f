"""A loopback connection that can be cut."""

import socket
import struct
import threading
from contextlib import contextmanager, suppress

_RESET_ON_CLOSE = struct.pack("ii", 1, 0)


class Cable:
    """Leads from `address` to a port of this host."""

    def __init__(self, port):
        self._port, self._listener = port, socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._ends, self._refusing, self._flowing = set(), False, threading.Event()
        self._flowing.set()
        threading.Thread(target=self._accept, daemon=True).start()

    @contextmanager
    def hanging(self):
        """Nothing arrives, not even the end of a connection. Afterwards it all does, late."""
        self._flowing.clear()
        try:
            yield
        finally:
            self._flowing.set()

    @contextmanager
    def resetting(self):
        """Every connection breaks, and so does each new one."""
        self._refusing = True
        try:
            for end in list(self._ends):
                with suppress(OSError):
                    end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
                    end.shutdown(socket.SHUT_RD)
            yield
        finally:
            self._refusing = False

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                threading.Thread(target=self._join, args=[near], daemon=True).start()

    def _join(self, near):
        self._flowing.wait()
        with near, suppress(OSError), socket.create_connection(("127.0.0.1", self._port)) as far:
            self._ends |= {near, far}
            if not self._refusing:
                back = threading.Thread(target=self._carry, args=[far, near], daemon=True)
                back.start()
                self._carry(near, far)
                back.join()
            self._ends -= {near, far}

    def _carry(self, source, sink):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while (data := source.recv(2**16)) and self._flowing.wait() and not self._refusing:
                sink.sendall(data)
        self._flowing.wait()
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RD)  # Ends the other direction too.
