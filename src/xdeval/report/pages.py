"""Fill the HTML templates. Every value is escaped."""

import re
from typing import Any

import jinja2

from xdeval.report import wording

_RIGHT_TO_LEFT_NAME = re.compile(r"[\u0590-\u08ff][\u0590-\u08ff\d ]{0,80}(?=[:,] )")


def render_template(name: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("xdeval.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_in_reading_order,
    )
    return environment.get_template(name).render(wording=wording, **values).lstrip()


def _in_reading_order(value: Any) -> Any:
    """Without this mark, a figure after an Arabic or Hebrew name would be shown before it."""
    if type(value) is not str or value.isascii():
        return value
    return _RIGHT_TO_LEFT_NAME.sub("\\g<0>\N{LEFT-TO-RIGHT MARK}", value)
