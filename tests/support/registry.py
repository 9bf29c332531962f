"""A stand-in for the Schema Registry: for faults, logins, contexts and GUIDs."""

import base64
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit
from uuid import UUID, uuid4


class StandInRegistry:
    """The part of the Schema Registry's REST interface that clients use, on loopback.

    Set `failing` to an HTTP status to answer every request with it.
    """

    def __init__(self, login=None, tls=None):
        self.schemas, self.subjects, self.requests = [], {}, []
        self.failing, self.login, self.incompatible = None, login, set()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.registry = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        # The path keeps apart the clients that a process caches for stand-ins on the same port.
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self._server.server_port}/{uuid4().hex}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def add(self, subject, schema, **more):
        entry = {"schema": schema if isinstance(schema, str) else json.dumps(schema), **more}
        if entry not in self.schemas:
            self.schemas.append(entry)
        schema_id, versions = self.schemas.index(entry) + 1, self.subjects.setdefault(subject, [])
        if schema_id not in versions:
            versions.append(schema_id)
        return schema_id

    def answer(self, method, path, query, body, authorization):
        self.requests.append((method, path))
        if self.failing:
            return self.failing, {"error_code": self.failing, "message": "Not now"}
        if path == "token" and authorization == f"Basic {base64.b64encode(b'app:right').decode()}":
            return 200, {"access_token": "issued", "token_type": "Bearer", "expires_in": 600}
        basic = isinstance(self.login, bytes) and f"Basic {base64.b64encode(self.login).decode()}"
        if self.login and authorization != (basic or f"Bearer {self.login}"):
            return 401, {"error_code": 401, "message": "Unauthorized"}
        if path == "subjects":
            return 200, list(self.subjects)
        if found := re.fullmatch(r"schemas/(ids|guids)/(.+)", path):
            number = int(found[2]) if found[1] == "ids" else UUID(found[2]).int
            # An id is known only in its own context, which a request names as its subject.
            contexts = {
                re.match(r":\..*:|", s)[0] for s, ids in self.subjects.items() if number in ids
            }
            if re.match(r":\..*:|", query.get("subject", [""])[0])[0] in contexts:
                return 200, self.schemas[number - 1]
            return 404, {"error_code": 40403, "message": "Schema not found"}
        if found := re.fullmatch(r"compatibility/subjects/(.+)/versions/latest", path):
            if (subject := unquote(found[1])) in {*self.subjects, *self.incompatible}:
                return 200, {"is_compatible": subject not in self.incompatible}
            return 404, {"error_code": 40401, "message": "Subject not found"}
        _, subject, *rest = map(unquote, path.split("/"))
        if method == "POST" and rest:
            if subject in self.incompatible:
                return 409, {"error_code": 409, "message": "Schema is incompatible"}
            return 200, {"id": self.add(subject, body["schema"])}
        if subject not in self.subjects:
            return 404, {"error_code": 40401, "message": "Subject not found"}
        for version, schema_id in enumerate(self.subjects[subject], 1):
            entry = self.schemas[schema_id - 1]
            is_last = version == len(self.subjects[subject])
            if rest[1:] in ([str(version)], is_last and ["latest"]) or (
                body and body["schema"] == entry["schema"]
            ):
                return 200, {"subject": subject, "version": version, "id": schema_id} | entry
        return 404, {"error_code": 40403, "message": "Schema not found"}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path, query = (url := urlsplit(self.path)).path.split("/", 2)[2], parse_qs(url.query)
        sent = json.loads(body) if body.startswith(b"{") else None
        status, reply = self.server.registry.answer(
            self.command, path, query, sent, self.headers.get("Authorization")
        )
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_POST = do_GET

    def log_message(self, *args):
        pass
