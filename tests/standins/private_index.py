"""private_index.py PORT FOLDER: serves it on loopback, to those who send the login on standard input."""

import base64
import functools
import sys
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

EXPECTED = f"Basic {base64.b64encode(input().encode()).decode()}"


class Handler(SimpleHTTPRequestHandler):
    def send_head(self):
        return super().send_head() if self.headers["Authorization"] == EXPECTED else self.send_error(401)

    def log_message(self, *_):
        pass


server = ThreadingHTTPServer(
    ("127.0.0.1", int(sys.argv[1])), functools.partial(Handler, directory=sys.argv[2])
)
print("listening", flush=True)
server.serve_forever()
