"""A labelled map of words, as PNG or SVG."""

import io
import logging
import warnings
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

import numpy as np

from gramloom.arrays import Array
from gramloom.pictures.labels import place_labels
from gramloom.pictures.projection import choose_words, project
from gramloom.schemas.commands import PlotSettings
from gramloom.schemas.errors import SettingsError, needing_extra
from gramloom.storage.locations import Location
from gramloom.vectors.embeddings import Embeddings

with needing_extra("plot"):
    import matplotlib
    from matplotlib import font_manager
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.collections import LineCollection
    from matplotlib.figure import Figure

log = logging.getLogger(__name__)

_USUAL_FONT = "DejaVu Sans"
_LONGEST_LABEL = 30
_DPI = 130
_NEAR_PIXELS = 9  # A label that is farther from its dot is tied to it by a line.


def plot(
    embeddings: Embeddings, words: Sequence[str], out: Location, settings: PlotSettings
) -> None:
    kind = PurePath(out.name).suffix.lower()[1:]
    if kind not in ("png", "svg"):
        raise SettingsError(f"--out {out}: the name must end in .png or .svg")
    out.require_vacant(overwrite=settings.overwrite)
    groups, vectors = choose_words(embeddings, words, settings.top)
    labels = [_printable(_name(word, embeddings)) for word in groups]
    fonts, lacking = _fonts_for(set("".join(labels)))
    if kind == "png" and any("\u3400" <= character <= "\u9fff" for character in lacking):
        raise SettingsError(
            "no installed font has Chinese characters; install one (Debian: fonts-noto-cjk), "
            "or write an .svg, which uses the viewer's fonts"
        )
    style: Any = {
        "font.family": [*fonts, "sans-serif"],
        "svg.fonttype": "none",
        "text.parse_math": False,
        "text.usetex": False,
        "text.hinting": "no_hinting",  # So that a label is as wide in an SVG as it was measured.
    }
    named = len(set(groups.values())) if words else 0
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = draw_map(labels, project(vectors, settings), list(groups.values()), named)
        figure.savefig(picture := io.BytesIO(), format=kind, dpi=_DPI)
    out.write(picture.getvalue())


def draw_map(labels: list[str], points: Array, groups: list[int], named: int) -> Figure:
    """A dot and a label for each word, coloured by its group. The first `named` are larger."""
    inches = min(40, 5 + 0.6 * len(labels) ** 0.5)
    figure = Figure(figsize=(inches, inches * 0.75), dpi=_DPI)
    renderer, canvas = FigureCanvasAgg(figure).get_renderer(), np.array(figure.bbox.size)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, canvas[0]), ylim=(0, canvas[1]))  # In pixels.
    axes.set_axis_off()
    shares = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-9)
    dots = (0.08 + 0.84 * shares) * canvas
    colours = [f"C{group % 10}" for group in groups]
    areas = np.where(np.arange(len(dots)) < named, 30, 9)
    axes.scatter(dots[:, 0], dots[:, 1], s=areas, c=colours, zorder=2)

    texts = [axes.text(0, 0, label, size=9, ha="center", va="center") for label in labels]
    for text, colour in zip(texts[:named], colours, strict=False):
        text.set(size=13, weight="bold", color=colour)
    sizes = np.array([text.get_window_extent(renderer).size for text in texts])
    centres = place_labels(dots, sizes, canvas)
    placed = ~np.isnan(centres[:, 0])
    for text, centre, has_room in zip(texts, centres, placed, strict=True):
        if has_room:
            text.set_position(centre)
        else:
            text.remove()
    if not placed.all():
        log.warning("%d words are dots with no label, for lack of room", sum(~placed))

    edges = np.clip(dots, centres - sizes / 2, centres + sizes / 2)
    is_far = np.linalg.norm(edges - dots, axis=1) > _NEAR_PIXELS
    ties = np.stack([dots, edges], axis=1)[is_far]
    axes.add_collection(LineCollection(list(ties), colors="0.75", linewidths=0.5, zorder=1))
    return figure


def _name(word: str, embeddings: Embeddings) -> str:
    """An item's label, if it has one."""
    label = embeddings.label(word) if word in embeddings else None
    return label or word


def _printable(name: str) -> str:
    shown = "".join(character if character.isprintable() else "\ufffd" for character in name)
    return shown if len(shown) <= _LONGEST_LABEL else shown[: _LONGEST_LABEL - 1] + "…"


def _fonts_for(characters: set[str]) -> tuple[list[str], set[str]]:
    """Families that between them draw these characters, and the characters that none draws."""
    families = []
    installed = sorted(
        font_manager.findSystemFonts(),
        key=lambda path: ("Sans" not in path, "Regular" not in path, path),
    )
    for path in [font_manager.findfont(_USUAL_FONT), *installed]:
        try:
            font = font_manager.get_font(path)
            if drawn := characters & set(map(chr, font.get_charmap())):
                font_manager.fontManager.addfont(path)  # Its cache may be older than the font.
                families.append(font.family_name)
                characters = characters - drawn
        except (RuntimeError, NotImplementedError):  # Not a font that Matplotlib can draw with.
            continue
        if not characters:
            break
    return families, characters
