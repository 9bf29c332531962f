"""The credentials that Kafka and the Schema Registry share, and the registry's section."""

import ssl
from pathlib import Path
from typing import Self

from pydantic import ConfigDict, SecretStr, field_validator, model_validator

from pipeline.errors import Refusal
from pipeline.settings.values import Section


def accept_private_authorities(context: ssl.SSLContext) -> None:
    """Python's strict mode refuses certificates that Java and librdkafka accept, such as one with
    no Authority Key Identifier. Without it, the chain and the name are verified all the same.
    """
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT


class Secured(Section):
    """Whom to trust, and who we are. The files are read only when a client is made."""

    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    key_password: SecretStr | None = None
    username: str | None = None
    password: SecretStr | None = None
    password_file: Path | None = None

    @model_validator(mode="after")
    def _come_in_pairs(self) -> Self:
        if self.password and self.password_file:
            raise ValueError("set password or password_file, not both")
        if not self.username and (self.password or self.password_file):
            raise ValueError("a password needs a username")
        if bool(self.cert_file) != bool(self.key_file):
            raise ValueError("cert_file and key_file go together; they may be the same file")
        return self

    def secret(self) -> str:
        """The user's password."""
        if not (self.password or self.password_file):
            variable = f"WEAKSTREAM_{self._name.upper()}__PASSWORD"
            raise Refusal(f"{self._name}.username needs {variable} or {self._name}.password_file")
        return self._given("password", self.password, self.password_file)

    def _given(self, name: str, value: SecretStr | None, file: Path | None) -> str:
        """Without the line end that `echo` leaves, in a file or in a variable made from one."""
        try:
            text = (
                file.read_text(encoding="utf-8-sig") if file else value and value.get_secret_value()
            )
        except (OSError, UnicodeError) as error:
            # Only the kind of error: its text quotes the setting, which may be the secret.
            cause = getattr(error, "strerror", "it is not text")
            raise Refusal(f"cannot read {self._name}.{name}_file: {cause}") from None
        return str(text or "").rstrip("\r\n")

    def key_secret(self) -> str:
        """The key's password; never None, for which OpenSSL would prompt."""
        return self._given("key_password", self.key_password, None)

    def tls_context(self) -> ssl.SSLContext:
        """Verifies the server's certificate and name."""
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
        except OSError as error:
            cause = f"cannot read PEM certificates from {self._name}.ca_file: {error.strerror}"
            raise Refusal(cause) from None
        accept_private_authorities(context)
        try:
            if self.cert_file:
                context.load_cert_chain(self.cert_file, self.key_file, self.key_secret())
        except OSError as error:
            raise Refusal(
                f"cannot load {self._name}.cert_file and key_file ({error.strerror}); they must "
                "be a PEM certificate and its key, with key_password if the key is encrypted"
            ) from None
        return context

    @property
    def _name(self) -> str:
        return type(self).__name__.lower()


class Registry(Secured):
    model_config = ConfigDict(frozen=True)  # so that a process can share one client for each

    url: str | None = None
    """Several may be given, with commas between them."""
    context: str | None = None
    """In which our subjects and the writers' ids are, if not the default one."""
    token: SecretStr | None = None
    token_file: Path | None = None
    token_url: str | None = None
    """An OIDC issuer's token endpoint. The username and password are the client's id and secret."""
    token_scope: str = ""
    logical_cluster: str = ""
    identity_pool: str | None = None

    def bearer(self) -> str:
        """Read for each request, since a token's file is renewed in place."""
        return self._given("token", self.token, self.token_file).strip()

    @model_validator(mode="after")
    def _one_login(self) -> Self:
        if sum(map(bool, (self.token, self.token_file, self.username))) > 1:
            raise ValueError("set one of token, token_file and username")
        if self.token_url and not self.username:
            raise ValueError("token_url needs the client's id as username")
        return self

    @field_validator("url")
    @classmethod
    def _plain_address(cls, urls: str | None) -> str | None:
        for url in urls.split(",") if urls else ():
            if not url.strip().startswith(("http://", "https://")):
                raise ValueError("it must start with http:// or https://")
            if "@" in url:
                raise ValueError("it would show in logs; use registry.username and password")
        return urls or None
