"""An HTTP API that the worker depends on. It keeps the id of each order that it is sent."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Warehouse(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port, self.reserved = self.server_port, []
        threading.Thread(target=self.serve_forever, args=(0.05,)).start()

    def __exit__(self, *error):
        self.shutdown()
        super().__exit__(*error)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.reserved.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["order"])
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass
