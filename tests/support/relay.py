"""A loopback port that leads to another, and can be cut or made silent."""

import select
import socket
import threading
from contextlib import suppress


class Relay:
    def __init__(self, port):
        self.target, self.is_silent, self.is_down = port, False, False
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port, self.clients = self.listener.getsockname()[1], []
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                self.clients.append(client)
                threading.Thread(target=self._carry, args=[client], daemon=True).start()

    def _carry(self, client):
        with client, suppress(OSError), socket.create_connection(("127.0.0.1", self.target)) as server:
            ends = {client: server, server: client}
            for end in ends:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while not self.is_down and (data := (end := select.select(ends, [], [])[0][0]).recv(65536)):
                if not self.is_silent:
                    ends[end].sendall(data)

    def cut(self):
        """Ends every connection, and turns new ones away."""
        self.is_down = True
        for client in self.clients:
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)

    def mend(self):
        self.is_down = self.is_silent = False

    def close(self):
        self.cut()
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
