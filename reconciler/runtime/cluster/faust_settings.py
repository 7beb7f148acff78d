"""The `kafka:` settings, which are librdkafka's, as Faust's."""

import asyncio
import os
import ssl
from collections.abc import Mapping
from typing import Any

from aiokafka.abc import AbstractTokenProvider
from faust.auth import Credentials, GSSAPICredentials, OAuthCredentials, SASLCredentials, SSLCredentials

from reconciler.core.errors import ConfigError
from reconciler.stream import msk

_PASSWORD_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
_UNTRANSLATABLE = ("ssl.keystore.location", "ssl.key.pem", "ssl.certificate.pem", "ssl.crl.location")


class _IamTokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, tokens: msk.Tokens) -> None:
        self._tokens = tokens

    async def token(self) -> str:
        return (await asyncio.to_thread(self._tokens.new_or_refused))[0]


def translate(kafka: Mapping[str, str]) -> dict[str, Any]:
    """Raises ConfigError for a login that Faust cannot make. What does not concern the connection is left out."""
    servers = kafka.get("bootstrap.servers") or kafka.get("metadata.broker.list", "")
    settings: dict[str, Any] = {
        "broker": [f"kafka://{server.strip().rpartition('://')[2]}" for server in servers.split(",") if server.strip()],
        "broker_client_id": kafka.get("client.id", "cdc-reconciler"),
    }
    protocol = kafka.get("security.protocol", "plaintext").lower()
    context = _tls(kafka) if protocol.endswith("ssl") else None
    if protocol.startswith("sasl"):
        settings["broker_credentials"] = _sasl(kafka, context)
    elif context is not None:
        settings["broker_credentials"] = SSLCredentials(context)
    return settings


def _sasl(kafka: Mapping[str, str], context: ssl.SSLContext | None) -> Credentials:
    if msk.uses_iam(kafka):
        return OAuthCredentials(oauth_cb=_IamTokens(msk.Tokens(kafka)), ssl_context=context)
    mechanism = kafka.get("sasl.mechanism") or kafka.get("sasl.mechanisms", "GSSAPI")
    if mechanism == "GSSAPI":
        service = kafka.get("sasl.kerberos.service.name", "kafka")
        return GSSAPICredentials(kerberos_service_name=service, ssl_context=context)
    if mechanism not in _PASSWORD_MECHANISMS:
        raise ConfigError(
            f"kafka: a cluster cannot log in with sasl.mechanism {mechanism}; use {', '.join(_PASSWORD_MECHANISMS)}, "
            f"{msk.MECHANISM} or a client certificate"
        )
    username, password = kafka.get("sasl.username"), kafka.get("sasl.password")
    return SASLCredentials(username=username, password=password, mechanism=mechanism, ssl_context=context)


def _tls(kafka: Mapping[str, str]) -> ssl.SSLContext:
    for name in _UNTRANSLATABLE:
        if name in kafka:
            raise ConfigError(
                f"kafka: a cluster cannot use {name}; give PEM files in ssl.ca.location, ssl.certificate.location "
                "and ssl.key.location"
            )
    authorities = kafka.get("ssl.ca.location", "probe")
    try:
        if authorities == "probe":
            context = ssl.create_default_context(cadata=kafka.get("ssl.ca.pem"))
        elif os.path.isdir(authorities):
            context = ssl.create_default_context(capath=authorities)
        else:
            context = ssl.create_default_context(cafile=authorities)
        if certificate := kafka.get("ssl.certificate.location"):
            context.load_cert_chain(certificate, kafka.get("ssl.key.location"), kafka.get("ssl.key.password", ""))
    except OSError as error:
        raise ConfigError(f"kafka: the files of the ssl settings cannot be used ({error})") from None
    verifies = kafka.get("enable.ssl.certificate.verification", "true").lower() not in ("false", "f", "0")
    context.check_hostname = verifies and kafka.get("ssl.endpoint.identification.algorithm", "https").lower() == "https"
    if not verifies:
        context.verify_mode = ssl.CERT_NONE
    return context
