"""A figure as files, and as markup for a page."""

from __future__ import annotations

import html
import io
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files
from xml.etree import ElementTree

from matplotlib.figure import Figure

from netsim.report.drawing import Plate
from netsim.report.readings import Readings, on_the_page, rows
from netsim.study.csv_files import write_rows

_ASSETS = files("netsim.report") / "templates" / "figures"
CSS = (_ASSETS / "style.css").read_text(encoding="utf-8")
SCRIPT = (_ASSETS / "read-off.js").read_text(encoding="utf-8")
"""What a page with inline figures needs, once each. The script may stand anywhere."""

_SVG, _XLINK = "http://www.w3.org/2000/svg", "http://www.w3.org/1999/xlink"
# Matplotlib lays the text out in DejaVu Sans, and Verdana has nearly its widths.
_INHERITED = {
    "font-family": "'DejaVu Sans', Verdana, sans-serif",
    "stroke-linejoin": "round",
    "stroke-linecap": "butt",
}
_HOW_TO_READ = "Arrow keys read off the values."


@dataclass
class Export:
    png: bytes
    pdf: bytes
    svg: bytes
    csv: bytes
    """Empty if the figure shows no numbers."""
    inline: str


def export(plate: Plate, name: str) -> Export:
    """`name` sets the markup's ids apart from those of other figures. Call this under `drawing.STYLE`."""
    figure, table = _laid_out(plate.figure), io.StringIO()
    write_rows(table, rows(plate.readings))
    drawing = _svg(figure, name)
    svg = _standalone(drawing, plate.caption)
    if plate.for_a_phone is None:
        inline = _inline(drawing, plate.readings, plate.caption, "plot")
    else:
        narrow, prefix = plate.for_a_phone(), f"{name}.narrow"
        inline = _inline(drawing, plate.readings, plate.caption, "plot wide") + _inline(
            _svg(_laid_out(narrow.figure), prefix), narrow.readings, plate.caption, "plot narrow"
        )
    png = _saved(figure, format="png", dpi=200)
    pdf = _saved(figure, format="pdf", dpi=300, metadata={"CreationDate": None})
    return Export(png, pdf, svg, table.getvalue().encode(errors="backslashreplace"), inline)


def _laid_out(figure: Figure) -> Figure:
    """Every format then has one layout, which takes longer to find than to draw."""
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)
    return figure


def _saved(figure: Figure, **options: object) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, **options)  # type: ignore[arg-type]
    return file.getvalue()


def _svg(figure: Figure, prefix: str) -> ElementTree.Element:
    """Matplotlib's SVG, without what would clash with a page or only adds bytes."""
    root = ElementTree.fromstring(_saved(figure, format="svg", dpi=200, facecolor="none"))
    ids: dict[str, str] = {}

    def renamed(old: str) -> str:
        return ids.setdefault(old, f"fig.{prefix}.{len(ids)}")

    _tidy(root, renamed)
    root.attrib |= _INHERITED
    return root


def _tidy(element: ElementTree.Element, renamed: Callable[[str], str]) -> None:
    element.tag, element.tail = element.tag.removeprefix(f"{{{_SVG}}}"), None
    attributes = element.attrib
    if element.tag not in ("text", "tspan"):
        element.text = None
    if (old := attributes.pop("id", None)) and element.tag not in ("g", "image"):
        attributes["id"] = renamed(old)
    if (target := attributes.pop(f"{{{_XLINK}}}href", None)) is not None:
        attributes["xlink:href"] = f"#{renamed(target[1:])}" if target.startswith("#") else target
    if "clip-path" in attributes:
        attributes["clip-path"] = f"url(#{renamed(attributes['clip-path'][5:-1])})"
    if "style" in attributes:
        # Older releases of matplotlib write the `font` shorthand, and newer ones its parts.
        style = re.sub(r"font: [^;]*?([\d.]+px)[^;]*", r"font-size: \1", attributes["style"])
        attributes["style"] = re.sub(r"font-family:[^;]*;?|(?<=[:;]) ", "", style).strip()
    if attributes.get("transform", "").startswith("rotate(-0 "):
        del attributes["transform"]
    for name in attributes.keys() & {"d", "x", "y"}:
        rounded = re.sub(r"\d+\.\d{3,}", lambda found: f"{float(found[0]):.2f}", attributes[name])
        attributes[name] = re.sub(r"\s*([A-Za-z])\s*", r"\1", rounded)
    kept: list[ElementTree.Element] = []
    for child in element:
        _tidy(child, renamed)
        if child.tag == "g" and not child.attrib:
            kept += child
        elif child.tag not in ("metadata", "style"):
            kept.append(child)
    element[:] = kept


def _standalone(drawing: ElementTree.Element, caption: str) -> bytes:
    root = ElementTree.Element("svg", {"xmlns": _SVG, "xmlns:xlink": _XLINK} | drawing.attrib)
    ElementTree.SubElement(root, "desc").text = "".join(filter(str.isprintable, caption))
    ElementTree.SubElement(root, "rect", width="100%", height="100%", fill="#fff")
    root.extend(drawing)
    return ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)


def _inline(drawing: ElementTree.Element, readings: list[Readings], caption: str, classes: str) -> str:
    found = [on_the_page(each) for each in readings]
    marks = json.dumps([each for each in found if each["marks"]], ensure_ascii=False, separators=(",", ":"))
    root = ElementTree.Element("svg", {"viewBox": drawing.attrib["viewBox"], "role": "img"} | _INHERITED)
    root.set("aria-label", caption)
    root.extend(drawing)
    # In single quotes, the JSON's many double ones need no escaping.
    data = html.escape(marks, quote=False).replace("'", "&#39;")
    reading = f""" tabindex="0" role="group" aria-label="{_HOW_TO_READ}" data-marks='{data}'"""
    picture = ElementTree.tostring(root, encoding="unicode")
    return f'<div class="{classes}"{reading * (marks != "[]")}>{picture}</div>'
