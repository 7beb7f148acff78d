"""`mail`: the daily mail, as it would be now."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reconciler import logs
from reconciler.cli.options import AsJson
from reconciler.cli.tables import print_json
from reconciler.core.errors import ConfigError, ReconcilerError, UnavailableError

if TYPE_CHECKING:
    from reconciler.config import Config
    from reconciler.mail.letter import Letter


def mail(
    path: Annotated[Path, typer.Option("--config", "-c", metavar="FILE", help="The daemon's config file.")],
    send: Annotated[bool, typer.Option("--send", help="Send it, besides the one that the daemon sends.")] = False,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the HTML to this file.")] = None,
    url: Annotated[
        str | None,
        typer.Option("--url", envvar="RECONCILER_URL", metavar="URL", help="The daemon, if not at `listen`."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Preview the daily mail, or send it now."""
    from reconciler.config import load_config
    from reconciler.mail.sending import SmtpSender

    config = load_config(path)
    logs.hide(config.secrets())
    if send and not config.mail:
        raise ConfigError(f"{path} has no mail settings; set mail.smtp, mail.from and mail.to")
    smtp = SmtpSender(config.mail) if send and config.mail else None
    letter = _letter(config, url or config.listen)
    if out:
        try:
            out.write_text(letter.html, encoding="utf-8")
        except OSError as error:
            raise ReconcilerError(f"--out: {out} cannot be written: {error.strerror}") from None
    if smtp and (refused := smtp.send(letter)):
        raise ReconcilerError(f"the mail was sent, but the server refused {', '.join(refused)}; check mail.to")
    if as_json:
        print_json(letter)
    else:
        print(f"Sent: {letter.subject}" if send else letter.text.rstrip())


def _letter(config: "Config", url: str) -> "Letter":
    from reconciler.client import Client
    from reconciler.durations import now_us
    from reconciler.history.entries import ONE_DAY, Calendar, entry_of, latest
    from reconciler.history.store import open_history
    from reconciler.runtime.recorder import daily_letter
    from reconciler.status.verdicts import troubles

    token = os.environ.get("RECONCILER_TOKEN") or (config.api_token and config.api_token.get_secret_value())
    now, history, client = now_us(), open_history(config), Client(url, token or "")
    today = Calendar(config).day(now)
    try:
        entries = [entry_of(status, "daily", today, now) for status in client.tables()]
        notes = troubles(client.vitals())
    except UnavailableError:
        entries = [
            entry for entry in latest(history.days(today - ONE_DAY, today)) if entry.pipeline in config.pipelines
        ]
        if not entries:
            raise
        notes = [f"No daemon answers at {client.url}, so these are the history's last entries."]
        return daily_letter(config, None, today, entries, notes)
    return daily_letter(config, history, today, entries, notes)
