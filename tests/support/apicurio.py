"""A real Schema Registry: Apicurio's, through its interface for Confluent's clients."""

import json
import os
import subprocess
from contextlib import suppress

import httpx

from pipeline.records import formats
from tests.support import maven
from tests.support.broker import QUICK_JAVA, free_port
from tests.support.deployment import eventually

VERSION = "2.3.1.Final"


class Apicurio:
    def __init__(self, folder):
        artifact = f"io.apicurio:apicurio-registry-app:{VERSION}:tar.gz:all"
        [jar] = maven.unpacked(f"apicurio-{VERSION}", artifact).glob("*runner.jar")
        port = free_port(above=free_port() + 8)  # clear of brokers that are about to start
        self.own_url = f"http://127.0.0.1:{port}/apis/registry/v2"
        self.url = f"http://127.0.0.1:{port}/apis/ccompat/v6"
        options = "-Xmx300m", "-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}"
        with (folder / "log").open("w") as log:
            self._process = subprocess.Popen(
                ["java", *options, "-jar", jar],
                stdout=log,
                stderr=log,
                cwd=folder,
                env=os.environ | QUICK_JAVA,
            )
        self._http = httpx.Client(base_url=self.url, timeout=30)
        eventually(self._is_up, 120)

    def _is_up(self):
        assert self._process.poll() is None
        with suppress(httpx.TransportError):
            return self._http.get("subjects").is_success

    def close(self):
        self._process.kill()
        self._process.wait()

    def clear(self):
        """And what this process remembers of it."""
        for subject in self.subjects:
            self._http.delete(f"subjects/{subject}").raise_for_status()
        formats.registry.cache_clear()
        formats._schema_ids.cache_clear()

    @property
    def subjects(self):
        return self._http.get("subjects").json()

    def add(self, subject, schema, **more):
        entry = {"schema": schema if isinstance(schema, str) else json.dumps(schema), **more}
        answer = self._http.post(f"subjects/{subject}/versions", json=entry)
        assert answer.is_success, answer.text
        return answer.json()["id"]

    def require_compatibility(self, subject):
        """As Confluent's registry does by default."""
        self._http.put(f"config/{subject}", json={"compatibility": "BACKWARD"}).raise_for_status()
