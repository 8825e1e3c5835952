"""Exports an explanation as PNG or HTML. It uses matplotlib, which needs no browser."""

import base64
import io
import textwrap
from html import escape

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.text import Text

from gcm.data.images import to_pil_image
from gcm.plotting import style
from gcm.plotting.figure_data import ExplanationFigureData
from gcm.plotting.grids import render_difference

DPI = 110  # matplotlib's default font of 10 points is 15 px at this resolution.
# Common fonts of Linux, macOS and Windows, for class names in scripts that matplotlib's default font lacks.
FALLBACK_FONTS = ("Noto Sans CJK JP", "Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic", "Nirmala UI")


def build_explanation_figure(data: ExplanationFigureData) -> Figure:
    """Returns the figure of the source, its image for the target class, the distances and one image per class."""
    classes = list(data.counterfactuals)
    verdict_color = style.get_verdict_color(data.verdict)
    nearest_class = min(data.distances, key=data.distances.__getitem__)
    figure = Figure((11, 5.8), dpi=DPI, layout="constrained")
    figure.suptitle(
        textwrap.fill(f"{data.headline} {data.reason}", 115), x=0.01, ha="left", color=verdict_color, parse_math=False
    )
    figure.supxlabel(data.title, x=0.01, ha="left", parse_math=False)
    top, bottom = figure.subfigures(2, 1, squeeze=False, height_ratios=(4, 3)).flat
    *image_axes, bar_axes = top.subplots(1, 4, width_ratios=(1, 1, 1, 1.3))
    _plot_image(image_axes[0], *data.source)
    _plot_image(image_axes[1], *data.target)
    if not data.retrieval_notice:
        _plot_image(
            image_axes[2], render_difference(data.source[0], data.target[0]), "Brighter (green), darker (purple)"
        )
    else:
        image_axes[2].set_axis_off()
        image_axes[2].text(0, 0.5, textwrap.fill(data.retrieval_notice, 30), va="center")

    bar_colors = [data.bar_colors.get(name, style.MUTED_COLOR) for name in classes]
    bar_axes.barh(range(len(classes)), [data.distances[name] for name in classes], color=bar_colors)
    bar_axes.set_yticks(range(len(classes)), classes, parse_math=False)
    bar_axes.invert_yaxis()
    if data.threshold is not None:
        bar_axes.axvline(data.threshold, color="black", linestyle="--")
    bar_axes.set_title("Distances and threshold")
    bar_axes.set_xlabel(textwrap.fill(f"Measured in {data.distance_space}", 34))
    bar_axes.spines[["top", "right"]].set_visible(False)

    for axes, (name, (image, caption)) in zip(
        bottom.subplots(1, len(classes)), data.counterfactuals.items(), strict=True
    ):
        is_nearest = name == nearest_class
        _plot_image(
            axes,
            image,
            caption + (" (nearest)" if is_nearest else ""),
            data.border_colors.get(name),
            110 // len(classes),
        )
    fonts = ["DejaVu Sans", *sorted(set(FALLBACK_FONTS) & set(fontManager.get_font_names()))]
    for text in figure.findobj(Text):
        text.set_fontfamily(fonts)
    return figure


def render_explanation_png(data: ExplanationFigureData) -> bytes:
    """Returns the figure as the content of a PNG file."""
    buffer = io.BytesIO()
    build_explanation_figure(data).savefig(buffer, format="png")
    return buffer.getvalue()


def render_explanation_html(data: ExplanationFigureData) -> str:
    """Returns a self-contained HTML page with the figure and a table of the distances."""
    table_rows = "".join(
        f"<tr><td>{escape(name)}</td><td>{distance:.3f}</td></tr>" for name, distance in data.distances.items()
    )
    caption = f"The image, its counterfactuals and their distances. {data.retrieval_notice}".strip()
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(data.headline)}</title>'
        '<body style="font-family: sans-serif; max-width: 76em; margin: 2em auto">'
        f"<h1>{escape(data.headline)}</h1><p>{escape(data.reason)}</p><p>{escape(data.title)}</p>"
        f'<img alt="{caption}" style="max-width: 100%" '
        f'src="data:image/png;base64,{base64.b64encode(render_explanation_png(data)).decode()}"><p>{caption}</p>'
        f"<table><tr><th>Class</th><th>Distance</th></tr>{table_rows}</table></body></html>"
    )


def _plot_image(
    axes: Axes, image: np.ndarray, title: str, border_color: str | None = None, title_width: int = 36
) -> None:
    axes.imshow(to_pil_image(image).convert("RGB"), interpolation="nearest")
    axes.set_title(textwrap.fill(title, title_width), parse_math=False)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set(color=border_color or style.MUTED_COLOR, linewidth=4 if border_color else 0.5)
