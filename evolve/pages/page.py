"""A self-contained HTML page of sections, paragraphs, tables and figures. All text is escaped."""

import io
import os
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from evolve.files import write_atomically

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TEMPLATES = Environment(
    loader=PackageLoader("evolve.pages"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def as_text(value: Any, digits: int = 3) -> str:
    """A value as a reader wants it: a few significant digits, and a dash for None."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{int(value):,}"
    if isinstance(value, Real):
        rounded = float(f"{float(value):.{digits}g}")
        return f"{rounded:,.0f}" if 1e3 <= abs(rounded) < 1e6 else f"{rounded:g}"
    if isinstance(value, list | tuple):
        return ", ".join(map(as_text, value))
    return "–" if value is None else str(value)


def flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from flattened(value, f"{prefix}{name}: ")
        else:
            yield prefix + name, value


class Page:
    """Add blocks in reading order, then `write`."""

    def __init__(self, title: str) -> None:
        self.title = title
        self._blocks: list[dict[str, Any]] = []

    def section(self, heading: str) -> None:
        self._add("section", text=heading)

    def paragraph(self, text: str) -> None:
        self._add("paragraph", text=text)

    def verdict(self, text: str, good: bool = True) -> None:
        """A finding that no reader should miss."""
        self._add("verdict", text=text, good=good)

    def bullets(self, items: Iterable[str]) -> None:
        self._add("bullets", texts=list(items))

    def table(
        self, header: Sequence[str], rows: Iterable[Sequence[Any]], caption: str = ""
    ) -> None:
        cells = [[as_text(value) for value in row] for row in rows]
        self._add("table", header=header, rows=cells, caption=caption)

    def figure(self, figure: "Figure", caption: str = "") -> None:
        """Artists with very many points should be `rasterized`."""
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None})
        self.drawing(svg.getvalue(), caption)

    def drawing(self, svg: bytes, caption: str = "") -> None:
        self._add("figure", svg=b64encode(svg).decode(), caption=caption)

    def html(self) -> str:
        return TEMPLATES.get_template("page.html").render(title=self.title, blocks=self._blocks)

    def write(self, path: str | os.PathLike[str]) -> None:
        write_atomically(path, self.html().encode(errors="replace"))

    def _add(self, kind: str, **parts: Any) -> None:
        self._blocks.append({"kind": kind, **parts})
