"""A server for the tests of ports, which runs in a sandbox and needs only the standard library.

Usage: echo_server.py PORT. It prints "ready" once it listens on the sandbox's loopback address.
"""

import base64
import hashlib
import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        if self.headers.get("upgrade"):
            self.echo_websocket()
        elif self.path == "/raw":
            self.send_file_and_log_what_follows()
        else:
            self.describe_request()

    def do_POST(self) -> None:
        self.describe_request()

    def describe_request(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.headers.get("transfer-encoding"):
            while size := int(self.rfile.readline(), 16):
                body += self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
        headers = {name.lower(): value for name, value in self.headers.items()}
        digest = hashlib.sha256(body).hexdigest()
        reply = json.dumps({"path": self.path, "headers": headers, "sha256": digest})
        self.send_response(200)
        self.send_header("content-length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply.encode())

    def send_file_and_log_what_follows(self) -> None:
        with open("response", "rb") as response:
            self.wfile.write(response.read())
        rest = self.rfile.read()
        with open("followed", "wb") as followed:
            followed.write(b"[" + rest + b"]")
        self.close_connection = True

    def echo_websocket(self) -> None:
        """Sends each frame of up to 125 bytes back."""
        key = (self.headers["sec-websocket-key"] + WEBSOCKET_GUID).encode()
        accept = base64.b64encode(hashlib.sha1(key).digest()).decode()
        self.send_response(101)
        self.send_header("upgrade", "websocket")
        self.send_header("connection", "upgrade")
        self.send_header("sec-websocket-accept", accept)
        self.end_headers()
        self.close_connection = True
        while head := self.rfile.read(6):
            masked = self.rfile.read(head[1] & 127)
            data = bytes(byte ^ head[2 + i % 4] for i, byte in enumerate(masked))
            self.wfile.write(bytes([head[0], len(data)]) + data)
            if head[0] & 15 == 8:
                return

    def log_message(self, format: str, *arguments: object) -> None:
        pass


if __name__ == "__main__":
    listener = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
    print("ready", flush=True)
    listener.serve_forever()
