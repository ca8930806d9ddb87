import re
import ssl
from ipaddress import ip_address
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import FilePath, SecretStr, field_validator, model_validator

from otelmetrics.config.section import Section
from otelmetrics.model.errors import UserError


class SecuritySettings(Section):
    """Who may send and read."""

    ingest_token: SecretStr | None = None
    """The bearer token that senders must give on both OTLP ports."""

    api_token: SecretStr | None = None
    """The bearer token for the API. In a browser, give it as the password, with any user name."""

    tls_certificate: FilePath | None = None
    """A PEM certificate chain. With `tls_key`, every port speaks TLS."""

    tls_key: FilePath | None = None
    """The certificate's private key, in PEM and without a passphrase."""

    allow_unauthenticated: bool = False
    """Let a port listen beyond loopback without its token."""

    allowed_hosts: tuple[str, ...] = ()
    """Further host names under which an HTTP port without a token may be reached."""

    @field_validator("ingest_token", "api_token")
    @classmethod
    def _fits_a_header(cls, token: SecretStr | None) -> SecretStr | None:
        if token is None:
            return None
        text = token.get_secret_value().strip()  # A secret made from a file often ends in a newline.
        if not re.fullmatch(r"[!-~]+", text):
            raise ValueError("a token must be one or more ASCII characters, without spaces")
        return SecretStr(text)

    @model_validator(mode="after")
    def _key_matches_certificate(self) -> Self:
        if (self.tls_certificate is None) != (self.tls_key is None):
            raise ValueError("set both tls_certificate and tls_key, or neither")
        if self.tls_certificate:
            try:
                ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(self.tls_certificate, self.tls_key, password="")
            except OSError as error:
                raise ValueError(
                    "tls_certificate and tls_key must be a readable PEM certificate and its key, without a passphrase"
                ) from error
        return self

    def token_for(self, port: Literal["ingest", "api"], address: str) -> str | None:
        """The token of the port that listens on `address`. Raises `UserError` if that would leave it open to all."""
        if token := self.ingest_token if port == "ingest" else self.api_token:
            return token.get_secret_value()
        if is_loopback(address) or self.allow_unauthenticated:
            return None
        raise UserError(
            f"{address} can be reached from other machines: set security.{port}_token, "
            "or security.allow_unauthenticated to do without"
        )


def may_use_proxy(url: str) -> bool:
    """A proxy that the environment names cannot reach this machine's loopback."""
    return not is_loopback(f"{urlsplit(url).hostname}:0")


def is_loopback(address: str) -> bool:
    """Whether only this machine can reach `HOST:PORT`."""
    host = address.rpartition(":")[0].strip("[]")
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
