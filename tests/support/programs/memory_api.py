"""An HTTP API on PORT. Each POST puts a new id in the in-memory broker's queue, and gets 202 and {"id": ...}.

/crash ends the process with an error, and /browse enqueues nothing.
"""

import json
import os
import sys
import threading
import traceback
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from memory_consumer import call, connect

url, lock = urlsplit(os.environ["QUEUELAG_URL"]), threading.Lock()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        if self.path == "/crash":
            traceback.print_exception(RuntimeError(f"lost {url.geturl()}"))
            os._exit(7)
        id = str(uuid.uuid4())
        if self.path != "/browse":
            message = {"body": id, "key": None, "headers": {}, "priority": None}
            with lock:
                call(broker, json.dumps(["publish", os.environ["QUEUELAG_QUEUE"], [message]]))
        self.send_response(202)
        self.end_headers()
        self.wfile.write(json.dumps({"id": id}).encode())

    def log_message(self, *_):
        pass


with connect(url.hostname, url.port) as broker:
    call(broker, url.password)
    with ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler) as server:
        print("serving", os.getpid(), *sys.argv[1:], os.environ.get("ADDRESS"))
        server.serve_forever()
