"""A report as JSON, as Markdown, and as one self-contained HTML page."""

import re

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt

from reconciler.diff import charts, wording
from reconciler.diff.model import Report

# An underscore inside a word is no emphasis, and column names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$!#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//|[a-z_+-]+:)|(?<=www)\.")


def as_json(report: Report) -> str:
    return msgspec.json.format(msgspec.json.encode(report)).decode() + "\n"


def as_markdown(report: Report) -> str:
    return _render("report.md.j2", report, autoescape=False)


def as_html(report: Report) -> str:
    return _render("report.html.j2", report, autoescape=True)


def _render(template: str, report: Report, autoescape: bool) -> str:
    environment = Environment(
        loader=PackageLoader("reconciler.diff"),
        autoescape=autoescape,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"number": "{:,}".format, "text": _markdown_text, "notes": _notes_as_html}
    return environment.get_template(template).render(report=report, words=wording, charts=charts)


def _markdown_text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", wording.printable(text))


def _notes_as_html(notes: str) -> str:
    """Raw HTML stays text, and images are left out, as the page must load nothing. Plain text keeps its lines."""
    markdown = MarkdownIt("commonmark", {"html": False, "breaks": True})
    return str(markdown.enable(["table", "strikethrough"]).disable("image").render(notes))
