"""Real Kafka as a managed service runs it: a policy on topics, and tokens from an OIDC issuer."""

import base64
import json
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote_plus

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tests.estate.secured import LOGIN, PASSWORD, USER, certify
from tests.support.broker import LOCAL_KAFKA, Broker, free_port
from tests.support.programs import run

LIFE = 6  # seconds of a token, and at most of a connection's login


def _text(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


class Issuer(ThreadingHTTPServer):
    """Grants tokens for client credentials, on loopback. The scope becomes the audience."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.key, self.granted, self.down = rsa.generate_private_key(65537, 2048), 0, False
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def token(self, audience, life=LIFE):
        now = int(time.time())
        claims = {"iss": self.url, "sub": USER, "aud": audience, "iat": now, "exp": now + life + 1}
        parts = (
            _text(json.dumps(part).encode()) for part in ({"alg": "RS256", "kid": "1"}, claims)
        )
        signed = ".".join(parts)
        signature = self.key.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256())
        return f"{signed}.{_text(signature)}"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        modulus = _text(self.server.key.public_key().public_numbers().n.to_bytes(256))
        self.reply(200, {"keys": [{"kty": "RSA", "kid": "1", "n": modulus, "e": "AQAB"}]})

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        login = base64.b64decode(self.headers["Authorization"].split()[1]).decode().split(":")
        if self.server.down:
            self.reply(503, {})
        elif [*map(unquote_plus, login), *form["grant_type"]] != [
            USER,
            PASSWORD,
            "client_credentials",
        ]:
            self.reply(401, {"error": "invalid_client"})
        else:
            self.server.granted += 1
            token = self.server.token(form.get("scope", ["none"])[0])
            self.reply(200, {"access_token": token, "expires_in": LIFE})

    def reply(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *args):
        pass


class ManagedBroker(Broker):
    """The tests observe through its plain listener."""

    def __init__(self, folder, issuer):
        jars = run(LOCAL_KAFKA, "--fetch").stdout.strip()
        run(
            "javac",
            "-cp",
            f"{jars}/*",
            "-d",
            folder,
            Path(__file__).with_name("ManagedPolicy.java"),
        )
        certify(folder, "broker", certify(folder, "ca"))
        port, keys = free_port(), f"{issuer.url}/keys"
        with socket.create_server(("127.0.0.1", 0)) as held:
            self.sasl = f"127.0.0.1:{held.getsockname()[1]}"
        oauth = "listener.name.sasl_ssl.oauthbearer"
        settings = [
            f"listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{port + 1},"
            f"SASL_SSL://{self.sasl}",
            "listener.security.protocol.map="
            "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL",
            "ssl.keystore.type=PEM",
            f"ssl.keystore.location={folder}/broker.pem",
            "sasl.enabled.mechanisms=OAUTHBEARER",
            f"sasl.oauthbearer.jwks.endpoint.url={keys}",
            "sasl.oauthbearer.expected.audience=kafka",
            f"sasl.oauthbearer.expected.issuer={issuer.url}",
            "sasl.oauthbearer.clock.skew.seconds=0",
            f"{oauth}.sasl.jaas.config={LOGIN}.oauthbearer.OAuthBearerLoginModule required;",
            f"{oauth}.sasl.server.callback.handler.class="
            f"{LOGIN}.oauthbearer.OAuthBearerValidatorCallbackHandler",
            f"{oauth}.connections.max.reauth.ms={LIFE * 1000}",
            "create.topic.policy.class.name=ManagedPolicy",
            "auto.create.topics.enable=false",
        ]
        env = {
            "KAFKA_PLUGINS": str(folder),
            "JDK_JAVA_OPTIONS": f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={keys}",
        }
        super().__init__(folder, settings, port, env)
