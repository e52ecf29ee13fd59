"""Fill the HTML templates. Every value is escaped."""

from typing import Any

import jinja2

from xdeval.report import wording


def render_template(name: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("xdeval.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    return environment.get_template(name).render(wording=wording, **values).lstrip()
