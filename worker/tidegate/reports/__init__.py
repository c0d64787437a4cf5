"""Self-contained HTML pages. They load nothing, run nothing, and escape all that they are given."""

from pathlib import Path
from typing import Any

import jinja2


def render(template: Path, **values: Any) -> str:
    """The template may extend `base.html`."""
    loader = jinja2.FileSystemLoader([template.parent, Path(__file__).parent])
    pages = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    pages.filters["count"] = "{:,.0f}".format
    return pages.get_template(template.name).render(values)
