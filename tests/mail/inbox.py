"""A mail server on loopback, and what it received."""

import contextlib
import email
import email.policy
import ssl

import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.stack.waiting import free_port

PASSWORD = "p@ss/w0rd#Zq"


class Inbox:
    def __init__(self):
        self.port = free_port()
        self.url = f"smtp://127.0.0.1:{self.port}"
        self.messages = []
        self.encrypted = []

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody"):
            return "550 no such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        self.encrypted.append(server.transport.get_extra_info("ssl_object") is not None)
        return "250 OK"

    def subjects(self):
        return [message["Subject"].removeprefix("[cdc-reconciler] ") for message in self.messages]

    def body(self, kind="plain"):
        return self.messages[-1].get_body([kind]).get_content()

    @contextlib.contextmanager
    def open(self, security=None, authority_file=None):
        """`security` is starttls or tls. Either wants a login, and writes the authority of its certificate."""
        options = {}
        if security:
            authority = trustme.CA()
            authority.cert_pem.write_to_path(authority_file)
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            authority.issue_cert("127.0.0.1").configure_cert(context)
            options = {"authenticator": _authenticate, "auth_required": True}
            # aiosmtpd counts only STARTTLS as encryption.
            tls = {"ssl_context": context, "auth_require_tls": False}
            options |= tls if security == "tls" else {"tls_context": context, "require_starttls": True}
        server = Controller(self, hostname="127.0.0.1", port=self.port, server_hostname="localhost", **options)
        server.start()
        try:
            yield self
        finally:
            server.stop()


def _authenticate(server, session, envelope, mechanism, login):
    return AuthResult(success=login == (b"me@example.com", PASSWORD.encode()), handled=False)


def mail_to(smtp, **more):
    return {"smtp": smtp, "from": "Reconciler <cdc@example.com>", "to": "data@example.com"} | more
