"""Handing a letter to an SMTP server, over STARTTLS or TLS."""

import contextlib
import smtplib
import ssl
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate, make_msgid, parseaddr
from urllib.parse import parse_qsl, unquote, urlsplit

from reconciler.config.settings import Mail
from reconciler.core.errors import ConfigError, UnavailableError
from reconciler.mail.letter import Letter
from reconciler.spelling import nearest

_TIMEOUT_S = 30
_PORTS = {"smtp": 587, "smtps": 465}
_OPTIONS = ("starttls", "ca_file")
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
# Not every server on the way takes eight bits.
_POLICY = SMTP.clone(cte_type="7bit")


class SmtpSender:
    """Making one checks the settings, raises ConfigError, and connects to nothing."""

    def __init__(self, mail: Mail) -> None:
        self._mail = mail
        self._address = address = mail.smtp.address
        try:
            url = urlsplit(address.url)
            if url.scheme not in _PORTS or not url.hostname:
                raise ValueError
            self._host, self._port = url.hostname, url.port or _PORTS[url.scheme]
        except ValueError:
            raise ConfigError(
                f"mail.smtp: {address} is not a mail server; write smtp://user@host:587 or smtps://user@host:465"
            ) from None
        self._user = unquote(url.username or "")
        if self._user and not address.password:
            raise ConfigError(f"mail.smtp: {address} has a user and no password; set mail.smtp.password")
        options = dict(parse_qsl(url.query))
        for name in options.keys() - _OPTIONS:
            raise ConfigError(f"mail.smtp has no option {name!r}; {nearest(name, _OPTIONS)}")
        starttls = options.get("starttls", str(bool(self._user) or self._host not in _LOOPBACK)).lower()
        if starttls not in ("true", "false"):
            raise ConfigError(f"mail.smtp: starttls is {starttls!r}; set it to true or false")
        self._tls = url.scheme == "smtps"
        self._starttls = starttls == "true" and not self._tls
        try:
            self._context = ssl.create_default_context(cafile=options.get("ca_file"))
        except OSError as error:
            raise ConfigError(f"mail.smtp: ca_file {options['ca_file']} cannot be read: {error}") from None
        for name, mailbox in (("from", mail.sender), *(("to", to) for to in mail.to)):
            if not mailbox.isprintable() or not all(parseaddr(mailbox)[1].partition("@")):
                raise ConfigError(f"mail.{name}: {mailbox!r} is not an address, such as data@example.com")

    def send(self, letter: Letter, identity: str | None = None) -> list[str]:
        """Returns the recipients that were refused, and raises UnavailableError if none was accepted.

        Letters of one `identity` share a Message-ID, by which a reader can drop a repeat.
        """
        try:
            with contextlib.closing(self._connect()) as server:
                if self._starttls:
                    server.starttls(context=self._context)
                if self._user:
                    server.login(self._user, self._address.password or "")
                refused = server.send_message(self._message(letter, identity))
                # The letter is accepted. To fail now would have it sent twice.
                with contextlib.suppress(OSError):
                    server.quit()
                return list(refused)
        except UnicodeError:
            cause = "the host, the user and the password must be ASCII"
        except OSError as error:
            cause = self._address.scrub(str(error))
            if "STARTTLS" in cause and isinstance(error, smtplib.SMTPNotSupportedError):
                cause += " Use smtps://, or add ?starttls=false to send in the clear."
            elif isinstance(error, ssl.SSLCertVerificationError):
                cause += "; if the server has a private authority, add ?ca_file=PATH"
        raise UnavailableError(f"the mail could not be sent through {self._address}: {cause}")

    def _connect(self) -> smtplib.SMTP:
        if self._tls:
            return smtplib.SMTP_SSL(self._host, self._port, timeout=_TIMEOUT_S, context=self._context)
        return smtplib.SMTP(self._host, self._port, timeout=_TIMEOUT_S)

    def _message(self, letter: Letter, identity: str | None) -> EmailMessage:
        domain = parseaddr(self._mail.sender)[1].rpartition("@")[2]
        message = EmailMessage(_POLICY)
        message["Subject"] = letter.subject
        message["From"] = self._mail.sender
        message["To"] = ", ".join(self._mail.to)
        message["Date"] = formatdate(usegmt=True)
        message["Message-ID"] = f"<{identity}@{domain}>" if identity else make_msgid(domain=domain)
        message["Auto-Submitted"] = "auto-generated"
        message.set_content(letter.text)
        message.add_alternative(letter.html, subtype="html")
        return message
