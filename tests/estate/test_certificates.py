"""Python's TLS must take the home-made certificates that Java and librdkafka take, and no others.

Each case writes `ca.crt` to trust and `server.pem` to serve, and may return the name to call.
"""

import shutil
import ssl
from contextlib import closing
from urllib.error import URLError
from urllib.request import urlopen

import pytest
from cryptography import x509

from pipeline.errors import Refusal
from pipeline.kafka.connection import aiokafka_options
from pipeline.records.registry import Registry
from pipeline.settings import Settings
from tests.estate.secured import certify
from tests.support.registry import StandInRegistry

AUTHORITY = x509.BasicConstraints(True, None)


def no_key_identifiers(folder):
    certify(folder, "server", certify(folder, "ca"))


def an_authority_whose_constraints_are_not_critical(folder):
    certify(folder, "server", certify(folder, "ca", extensions={AUTHORITY: False}))


def a_common_name_and_no_extensions(folder):
    certify(folder, "localhost", certify(folder, "ca"), extensions={})
    shutil.copy(folder / "localhost.pem", folder / "server.pem")
    return "localhost"


def a_server_that_signed_its_own(folder):
    certify(folder, "server")
    shutil.copy(folder / "server.crt", folder / "ca.crt")


def an_intermediate(folder, extensions=None):
    middle = certify(folder, "middle", certify(folder, "ca"), None, extensions or {AUTHORITY: True})
    certify(folder, "server", middle)
    with (folder / "server.pem").open("a") as chain:
        chain.write((folder / "middle.crt").read_text())


def an_intermediate_that_is_no_authority(folder):
    an_intermediate(folder, {x509.BasicConstraints(False, None): True})


def another_authority_of_the_same_name(folder):
    no_key_identifiers(folder)
    certify(folder, "ca")


def another_name(folder):
    no_key_identifiers(folder)
    return "localhost"


def expired(folder):
    certify(folder, "server", certify(folder, "ca"), days=-1)


def as_a_worker(url, trust):
    """With the context that its aiokafka consumer gets."""
    context = aiokafka_options(Settings.of(kafka={"tls": True} | trust).kafka)["ssl_context"]
    with urlopen(f"{url}/subjects", context=context) as reply:
        return reply.read() == b"[]"


def as_a_registry_client(url, trust):
    return Registry(Settings.of(registry={"url": url} | trust).registry).register("s", '"int"') == 1


@pytest.fixture(params=[as_a_worker, as_a_registry_client])
def connects(request, tmp_path):
    def connect(case, named_in_settings=True):
        host = case(tmp_path) or "127.0.0.1"
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(tmp_path / "server.pem")
        trust = {"ca_file": tmp_path / "ca.crt"} if named_in_settings else {}
        with closing(StandInRegistry(tls=context)) as server:
            return request.param(server.url.replace("127.0.0.1", host), trust)

    return connect


@pytest.mark.parametrize(
    "case",
    [
        no_key_identifiers,
        an_authority_whose_constraints_are_not_critical,
        a_common_name_and_no_extensions,
        a_server_that_signed_its_own,
        an_intermediate,
    ],
)
def test_a_home_made_certificate_is_accepted(connects, case):
    assert connects(case)


def test_so_is_one_whose_authority_the_system_trusts(connects, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.crt"))
    assert connects(no_key_identifiers, named_in_settings=False)


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (another_authority_of_the_same_name, "signature failure"),
        (an_intermediate_that_is_no_authority, "invalid CA certificate"),
        (another_name, "Hostname mismatch"),
        (expired, "has expired"),
    ],
)
def test_the_chain_and_the_name_are_still_verified(connects, case, cause):
    with pytest.raises((URLError, Refusal), match=cause):
        connects(case)
