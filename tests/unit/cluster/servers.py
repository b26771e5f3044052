"""An HTTPS API server and a proxy on 127.0.0.1, and the certificates for them."""

import base64
import contextlib
import select
import socket
import ssl
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

# Only the proxy knows this name.
INNER_NAME = "api.cluster.invalid"


class Authority:
    def __init__(self):
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.pem = self._sign("ca", self._key, 1, x509.BasicConstraints(ca=True, path_length=None))

    def issue(self, name, days=1):
        """A certificate and its key."""
        key = ec.generate_private_key(ec.SECP256R1())
        text = key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        return self._sign(name, key, days, x509.SubjectAlternativeName([x509.DNSName(name)])), text.decode()

    def _sign(self, name, key, days, extension):
        now = datetime.now(UTC)
        usage = x509.KeyUsage(True, False, False, False, False, name == "ca", False, False, False)
        certificate = (
            x509.CertificateBuilder()
            .subject_name(x509.Name.from_rfc4514_string(f"CN={name}"))
            .issuer_name(x509.Name.from_rfc4514_string("CN=ca"))
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(days=9))
            .not_valid_after(now + timedelta(days=days))
            .add_extension(extension, critical=name == "ca")
            .add_extension(usage, critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), critical=False)
            .sign(self._key, hashes.SHA256())
        )
        return certificate.public_bytes(serialization.Encoding.PEM).decode()


class Api(BaseHTTPRequestHandler):
    """Lets in the token or certificate name that is `accepted`, and notes each in `seen`. Connections stay open."""

    protocol_version = "HTTP/1.1"

    def handle(self):
        try:
            self.connection.do_handshake()
        except ssl.SSLError:
            # Closing with the request unread would reset the connection, and might lose the alert.
            with socket.socket(fileno=self.connection.detach()) as plain, contextlib.suppress(OSError):
                while plain.recv(4096):
                    pass
        else:
            super().handle()

    def do_GET(self):
        peer = self.connection.getpeercert()
        who = peer["subject"][0][0][1] if peer else self.headers.get("Authorization", "").partition(" ")[2]
        self.server.seen.append(who)
        self.send_response_only(200 if who == self.server.accepted else 401)
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"{}")


class Proxy(BaseHTTPRequestHandler):
    """SOCKS5 and HTTP CONNECT, for its `login`. Whatever is asked for, it notes in `seen` and connects to `api`."""

    def handle(self):
        if self.rfile.peek(1)[:1] != b"\5":
            super().handle()
            return
        self.rfile.read(1)
        self._field()
        self.wfile.write(b"\5\2")
        self.rfile.read(1)
        is_known = self._field() + b":" + self._field() == self.server.login
        self.wfile.write(b"\1\0" if is_known else b"\1\1")
        if is_known:
            kind = self.rfile.read(4)[3]
            self.server.seen.append(self._field().decode() if kind == 3 else socket.inet_ntoa(self.rfile.read(4)))
            self.rfile.read(2)
            self.wfile.write(b"\5\0\0\1" + bytes(6))
            self._relay()

    def do_CONNECT(self):
        is_known = self.headers["Proxy-Authorization"] == f"Basic {base64.b64encode(self.server.login).decode()}"
        self.send_response_only(200 if is_known else 407)
        self.end_headers()
        if is_known:
            self.server.seen.append(self.path.partition(":")[0])
            self._relay()

    def _field(self):
        return self.rfile.read(self.rfile.read(1)[0])

    def _relay(self):
        with socket.create_connection(self.server.api) as api, contextlib.suppress(OSError):
            other = {api: self.connection, self.connection: api}
            while (ready := select.select(list(other), [], [], 2)[0]) and (data := ready[0].recv(65536)):
                other[ready[0]].sendall(data)


@contextlib.contextmanager
def serving(handler, tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        server.seen = []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()
