"""A sheet as HTML. The template escapes all text, and the page may load nothing from anywhere."""

from __future__ import annotations

import functools
from importlib import resources
from typing import Any

import jinja2
from markupsafe import Markup, escape

from loadprof import __version__, units
from loadprof.messages import printable
from loadprof.report.colours import STAGE_COLOURS
from loadprof.report.page.sheet import Chart, Sheet
from loadprof.report.page.text import code_spans
from loadprof.report.screen import place_of, whose


def render_html(sheet: Sheet) -> str:
    has_charts = any(isinstance(block, Chart) for section in sheet.sections for block in section.blocks)
    plotly = resources.files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8") if has_charts else ""
    return _environment().get_template("page.html").render(sheet=sheet, plotly=Markup(plotly), has_script=has_charts)


def render_fragment(sheet: Sheet) -> str:
    """Without charts, since a notebook may not run scripts."""
    return _environment().get_template("fragment.html").render(sheet=sheet, has_script=False)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals.update(version=__version__, colours=STAGE_COLOURS, units=units, place_of=place_of, whose=whose)
    environment.filters.update(kind=lambda block: type(block).__name__, prose=_prose)
    return environment


def _shown(value: Any) -> Any:
    return "\n".join(map(printable, value.split("\n"))) if type(value) is str else value


def _prose(text: str) -> Markup:
    parts = code_spans(printable(text))
    return Markup().join(Markup("<code>{}</code>").format(part) if is_code else escape(part) for part, is_code in parts)
