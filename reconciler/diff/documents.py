"""A report as JSON, as Markdown, and as one self-contained HTML page."""

import re
from base64 import b64encode
from hashlib import sha256

import msgspec
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt

from reconciler.diff import charts, outcome, wording
from reconciler.diff.model import Report

# An underscore inside a word is no emphasis, and column names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$!#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//|[a-z_+-]+:)|(?<=www)\.")


def as_json(document: msgspec.Struct) -> str:
    return msgspec.json.format(msgspec.json.encode(document)).decode() + "\n"


def as_markdown(report: Report) -> str:
    return _environment(__package__, autoescape=False).get_template("report.md.j2").render(report=report)


def as_html(report: Report) -> str:
    return page(__package__, "report.html.j2", report, report=report)


def page(package: str, template: str, document: msgspec.Struct, **values: object) -> str:
    """A page that extends `page.html.j2`. What is typed into its sign-off is kept under the document's digest."""
    environment = _environment(package, autoescape=True)
    script = environment.get_template("sign-off.js").render()
    allowed = b64encode(sha256(script.encode()).digest()).decode()
    digest = sha256(msgspec.json.encode(document)).hexdigest()[:16]
    return environment.get_template(template).render(values, script=script, script_hash=allowed, digest=digest)


def _environment(package: str, autoescape: bool) -> Environment:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader(__package__)]),
        autoescape=autoescape,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"number": "{:,}".format, "text": _markdown_text, "notes": _notes_as_html}
    environment.globals |= {"words": wording, "charts": charts, "outcome": outcome}
    return environment


def _markdown_text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", wording.printable(text))


def _notes_as_html(notes: str) -> str:
    """Raw HTML stays text, and images are left out, as the page must load nothing. Plain text keeps its lines."""
    markdown = MarkdownIt("commonmark", {"html": False, "breaks": True})
    return str(markdown.enable(["table", "strikethrough"]).disable("image").render(notes))
