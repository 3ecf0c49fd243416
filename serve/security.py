"""Encryption, authentication, and the rule that the network needs both."""

import logging
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

import grpc

from serve.address import Address
from serve.calls import Observer
from serve.errors import StartError

log = logging.getLogger(__name__)

MIN_TOKEN_LENGTH = 16


@dataclass(frozen=True)
class Security:
    tls_cert: Path | None = None
    tls_key: Path | None = None
    client_ca: Path | None = None
    token_file: Path | None = None
    insecure: bool = False

    def check(self, listen: Address, metrics: Address | None) -> None:
        """Refuse to face the network unprotected. Nothing is bound before this has passed."""
        if bool(self.tls_cert) != bool(self.tls_key):
            raise StartError("--tls-cert and --tls-key go together")
        if self.client_ca and not self.tls_cert:
            raise StartError("--client-ca needs --tls-cert and --tls-key")
        self._guard(listen, self.client_ca or self.token_file, "--client-ca or --token-file")
        if metrics:
            self._guard(metrics, self.client_ca, "--client-ca, since metrics take no token")

    def _guard(self, address: Address, authentication: Path | None, options: str) -> None:
        missing = [] if self.tls_cert else ["encryption (--tls-cert and --tls-key)"]
        missing += [] if authentication else [f"authentication ({options})"]
        if missing and not address.is_loopback:
            exposure = f"{address}, which is beyond loopback, without {' and '.join(missing)}"
            if not self.insecure:
                raise StartError(f"refusing to listen on {exposure}; --insecure overrides this")
            log.warning("listening on %s", exposure)

    def tls_context(self) -> ssl.SSLContext | None:
        if not (self.tls_cert and self.tls_key):
            return None
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            files = f"{self.tls_cert} and {self.tls_key} as a PEM certificate and its plain key"
            context.load_cert_chain(self.tls_cert, self.tls_key, password="")
            if self.client_ca:
                files = f"{self.client_ca} as PEM certificates"
                context.load_verify_locations(self.client_ca)
                context.verify_mode = ssl.CERT_REQUIRED
        except OSError as error:
            raise StartError(f"cannot use {files}: {error}") from None
        return context

    def credentials(self) -> grpc.ServerCredentials | None:
        if not (self.tls_cert and self.tls_key):
            return None
        self.tls_context()  # gRPC reports a bad file only as a failure to bind
        return grpc.ssl_server_credentials(
            [(self.tls_key.read_bytes(), self.tls_cert.read_bytes())],
            root_certificates=self.client_ca.read_bytes() if self.client_ca else None,
            require_client_auth=bool(self.client_ca),
        )

    def interceptors(self, observe: Observer) -> list[grpc.ServerInterceptor]:
        return [_BearerTokens(_read_tokens(self.token_file), observe)] if self.token_file else []


def _read_tokens(path: Path) -> list[str]:
    try:
        lines = [line.strip() for line in path.read_text(encoding="utf-8-sig").splitlines()]
    except (OSError, UnicodeError) as error:
        raise StartError(f"cannot read tokens from {path}: {error}") from None
    tokens = {number: line for number, line in enumerate(lines, 1) if line[:1] not in ("", "#")}
    for number, token in tokens.items():
        if len(token) < MIN_TOKEN_LENGTH or not all("!" <= letter <= "~" for letter in token):
            raise StartError(
                f"{path}, line {number}: a token is at least {MIN_TOKEN_LENGTH} ASCII characters, "
                "without spaces"
            )
    if not tokens:
        raise StartError(f"{path} holds no token")
    return list(tokens.values())


class _BearerTokens(grpc.ServerInterceptor):
    """Every call needs a token, except the health check, since probes cannot send one."""

    def __init__(self, tokens: list[str], observe: Observer) -> None:
        # Comparing hashes takes the same time however much of a guess is right.
        self._hashes = {sha256(token.encode()).digest() for token in tokens}
        self._observe = observe

    def intercept_service(self, continuation: Callable[[Any], Any], details: Any) -> Any:
        header = dict(details.invocation_metadata).get("authorization", "")
        scheme, _, token = header.partition(" ")
        known = scheme.lower() == "bearer" and sha256(token.encode()).digest() in self._hashes
        if known or details.method == "/grpc.health.v1.Health/Check":
            return continuation(details)
        # As a stream handler, this answers without waiting for a message.
        return grpc.stream_stream_rpc_method_handler(self._refuse)

    def _refuse(self, _: object, context: grpc.ServicerContext) -> Any:
        log.info("a call from %s had no valid token", context.peer())
        self._observe("unknown", grpc.StatusCode.UNAUTHENTICATED, 0.0)
        context.abort(grpc.StatusCode.UNAUTHENTICATED, "a valid bearer token is required")
