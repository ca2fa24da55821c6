"""Rendering of a matplotlib figure as an inline `svg` element.

`Figure.savefig` keeps text as text, and makes ids reproducible, only through the global settings `svg.fonttype` and
`svg.hashsalt`. Changing those would affect the user's figures in other threads, so its renderer is subclassed instead.
"""

import hashlib
import io
import math
import re
from typing import Literal

from markupsafe import Markup
from matplotlib import rcParams
from matplotlib.backend_bases import FigureCanvasBase, GraphicsContextBase
from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.text import Text
from rich.cells import cell_len

from potentia.reporting.formatting import escape_control_characters
from potentia.reporting.plots.style import GRAY, TEXT_COLOR

_POINTS_PER_INCH = 72
_FIRST_UNSUPPORTED_CHARACTER = "\u0500"  # Matplotlib's default font may lack a glyph from here on.
#: For each horizontal alignment, the SVG `text-anchor` and the anchor's offset as a fraction of the text's width.
_TEXT_ANCHORS = {"left": ("start", 0.0), "center": ("middle", 0.5), "right": ("end", 1.0)}
_SVG_START_TAG = Markup(
    '<svg class="chart" role="img" aria-label="{label}" viewBox="0 0 {width:g} {height:g}" '
    'style="max-width:{width:g}pt">'
)
_TAG_PATTERN = re.compile(r"<[^>]*>")
_ID_PATTERN = re.compile(r'(?:(?<= id=")|(?<=href="#)|(?<=url\(#))[^")]+')  # An id's definition or a reference to it.
_EXCESS_DECIMALS_PATTERN = re.compile(r"(?<=\d\d\.\d\d)\d+")


def create_figure(width: float, height: float) -> Figure:
    """Return a figure of `width` by `height` inches. It is not registered with pyplot, so any thread may draw it."""
    return Figure(figsize=(width, height), dpi=_POINTS_PER_INCH, layout="constrained")


def render_inline_svg(figure: Figure, description: str) -> Markup:
    """Return `figure` as an `svg` element.

    `description` is its label for screen readers. It must be unique in the page, because the ids derive from it.
    """
    width, height = figure.get_size_inches() * _POINTS_PER_INCH
    buffer = io.StringIO()
    renderer = _TextRenderer(width, height, buffer, image_dpi=_POINTS_PER_INCH)
    figure.set_dpi(_POINTS_PER_INCH)
    _RendererCanvas(figure, renderer)  # The constructor attaches the canvas to the figure.
    _apply_page_colors(figure)
    figure.draw(renderer)
    renderer.finalize()

    document = buffer.getvalue()
    # The header before the first group is dropped: it has a date, and a style that would apply to the whole page.
    content = document[document.index("<g") : document.rindex("</svg>")]
    label = escape_control_characters(description)
    id_prefix = "c" + hashlib.sha256(label.encode()).hexdigest()[:6]
    start_tag = _SVG_START_TAG.format(label=label, width=width, height=height)
    return start_tag + Markup(_minify_svg(content, id_prefix) + "</svg>")


def _apply_page_colors(figure: Figure) -> None:
    """Override the colors of the user's matplotlib style with those of the white page."""
    figure.set_facecolor("white")
    for ax in figure.axes:
        ax.set_facecolor("white")
        ax.spines[:].set_color(GRAY)
        ax.tick_params(which="both", color=GRAY, labelcolor=TEXT_COLOR)
    style_text_colors = {to_hex(rcParams[name]) for name in ("text.color", "axes.labelcolor")}
    for text in figure.findobj(Text):
        text.set_usetex(False)
        if to_hex(text.get_color()) in style_text_colors:
            text.set_color(TEXT_COLOR)


def _minify_svg(content: str, id_prefix: str) -> str:
    """Replace matplotlib's random ids by sequential ones, and remove whitespace and excess decimals from the tags."""
    new_ids: dict[str, str] = {}

    def replace_id(match: re.Match[str]) -> str:
        return new_ids.setdefault(match[0], f"{id_prefix}-{len(new_ids)}")

    def minify_tag(match: re.Match[str]) -> str:
        tag = _ID_PATTERN.sub(replace_id, match[0])
        tag = " ".join(tag.split())
        return _EXCESS_DECIMALS_PATTERN.sub("", tag)

    content = _TAG_PATTERN.sub(minify_tag, content)
    return re.sub(r">\s+<", "><", content)


class _TextRenderer(RendererSVG):
    """A renderer that writes `text` elements, which the browser draws in its own fonts, instead of glyph outlines."""

    def get_text_width_height_descent(
        self, s: str, prop: FontProperties, ismath: bool | Literal["TeX"]
    ) -> tuple[float, float, float]:
        # A character without a glyph is measured as one or two zeros, according to its terminal width.
        measurable_text = "".join(
            character if character < _FIRST_UNSUPPORTED_CHARACTER else "0" * cell_len(character) for character in s
        )
        return super().get_text_width_height_descent(measurable_text, prop, ismath)

    def draw_text(
        self,
        gc: GraphicsContextBase,
        x: float,
        y: float,
        s: str,
        prop: FontProperties,
        angle: float,
        ismath: bool | Literal["TeX"] = False,
        mtext: Text | None = None,
    ) -> None:
        if ismath:
            super().draw_text(gc, x, y, s, prop, angle, ismath, mtext)
            return
        # The browser's font has other glyph widths, so the text is anchored at the point by which it was aligned.
        alignment = mtext.get_horizontalalignment() if mtext else "center"
        anchor, width_fraction = _TEXT_ANCHORS[alignment]
        text_width, _, _ = self.get_text_width_height_descent(s, prop, False)
        offset = width_fraction * text_width
        anchor_x = x + offset * math.cos(math.radians(angle))
        anchor_y = y - offset * math.sin(math.radians(angle))
        transform = f"translate({anchor_x:.1f} {anchor_y:.1f})"
        if angle:
            transform += f" rotate({-angle:g})"
        attributes = {
            "transform": transform,
            "text-anchor": anchor,
            "font-size": f"{prop.get_size_in_points():g}",
            "font-weight": str(prop.get_weight()),
            "fill": to_hex(gc.get_rgb()),
        }
        self.writer.element("text", escape_control_characters(s), attrib=attributes)

    def open_group(self, s: str, gid: str | None = None) -> None:
        self.writer.start("g")  # Without matplotlib's ids, such as "axes_1", which would repeat in every figure.


class _RendererCanvas(FigureCanvasBase):
    """A canvas that lets the layout engine measure text with the renderer that will draw it."""

    def __init__(self, figure: Figure, renderer: RendererSVG) -> None:
        super().__init__(figure)
        self._renderer = renderer

    def get_renderer(self) -> RendererSVG:
        return self._renderer
