"""Serves /srv/mirror on loopback port 8080, which is also the only proxy to https://mirror.test.

/srv/fault can say "fails", "stalls" or "truncates", and then a part of the names of the affected files.
"""

import contextlib
import functools
import select
import socket
import ssl
import threading
import time
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

FAULT = Path("/srv/fault")


class Handler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        if self.path.startswith("/private") and self.headers["Authorization"] != "Basic bGFiOnNlY3JldA==":
            return self.send_error(401)
        fault, _, part = (FAULT.read_text() if FAULT.exists() else "").partition(" ")
        if fault and part in self.path:
            return getattr(self, fault)()
        return super().do_GET()

    def fails(self):
        self.send_error(503)

    def stalls(self):
        self.close_connection = True
        time.sleep(60)

    def truncates(self):
        half = (data := Path(self.translate_path(self.path)).read_bytes())[: len(data) // 2]
        self.send_response(200)
        self.send_header("Content-Length", str(len(half)))
        self.end_headers()
        self.wfile.write(half)

    def do_CONNECT(self):
        if self.path != "mirror.test:443":
            return self.send_error(403)
        self.send_response(200)
        self.end_headers()
        self.close_connection = True
        with socket.create_connection(("127.0.0.1", 8443)) as server, contextlib.suppress(OSError):
            ends = {self.connection: server, server: self.connection}
            while data := (end := select.select(ends, [], [])[0][0]).recv(65536):
                ends[end].sendall(data)
        return None


def server(port):
    return ThreadingHTTPServer(("127.0.0.1", port), functools.partial(Handler, directory="/srv/mirror"))


secure, context = server(8443), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("/srv/mirror/server.pem", "/srv/mirror/server.key")
secure.socket = context.wrap_socket(secure.socket, server_side=True)
threading.Thread(target=secure.serve_forever).start()
server(8080).serve_forever()
