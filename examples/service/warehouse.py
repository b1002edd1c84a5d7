"""An HTTP API that the worker depends on. It keeps the id of each order that it is sent, once."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Warehouse(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port, self.reserved = self.server_port, set()
        threading.Thread(target=self.serve_forever, args=(0.05,)).start()

    def __exit__(self, *error):
        self.shutdown()
        super().__exit__(*error)


class _Handler(BaseHTTPRequestHandler):
    def do_PUT(self):
        self.server.reserved.add(int(self.path.removeprefix("/reservations/")))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass
