"""A chronicle on a clock that the test sets, a few tables for it to watch, and a mail server."""

import contextlib
import email
import email.policy
import ssl

import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from reconciler.config import Config
from reconciler.core.versions import from_text
from reconciler.history.store import open_history
from reconciler.runtime.recorder import Recorder
from reconciler.status.types import TableStatus, Vitals
from tests.stack.waiting import free_port

PASSWORD = "p@ss/w0rd#Zq"


def clean(table, **fields):
    return TableStatus(**{"table": table, "judging": True, "tracked_keys": 1000, "diff_percent": 0.0} | fields)


def diverged(table, missing, **fields):
    counts = {"missing": missing, "diff_count": missing, "diff_percent": missing / 10}
    return clean(table, **counts | {"by_cause": {"not_loaded": missing}, "sample_keys": [["7"], ["9"]]} | fields)


def settings(directory, **more):
    pipeline = {"source": f"sqlite:///{directory}/source.db", "warehouse": f"sqlite:///{directory}/warehouse.db"}
    return {"state_dir": str(directory), "pipelines": {"shop": pipeline}} | more


class Watched:
    """Stands for the daemon, of which a chronicle only reads snapshots."""

    def __init__(self, directory, *statuses, **more):
        self.config = Config.model_validate(settings(directory, **more))
        self.statuses = list(statuses)
        self.pipelines = {}
        self.leads = True
        self.now = 0
        self.restart()

    def tables(self):
        return self.statuses

    def vitals(self):
        return Vitals(healthy=True, ready=True, pipelines=self.pipelines)

    def restart(self):
        self.chronicle = Recorder(self, self.config, lambda: self.leads, lambda: self.now)

    def at(self, moment):
        """Does all that is due at a moment."""
        self.now = from_text(moment)
        self.chronicle.record()
        self.chronicle.mail()
        self.chronicle.forward()

    def stored(self, kind):
        return [entry for entry in open_history(self.config).oldest() if entry.kind == kind]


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
