"""One self-contained page about a model and the corpus that it came from."""

import json
from importlib import resources
from typing import Any

import numpy as np

from gramloom.arrays import to_numpy
from gramloom.items.together import Together
from gramloom.pictures.projection import project
from gramloom.sampling.probabilities import keep_probabilities
from gramloom.schemas.commands import ReportSettings
from gramloom.schemas.tables import EMBEDDINGS
from gramloom.storage.folders import Model
from gramloom.storage.locations import Location
from gramloom.storage.summary import summarize
from gramloom.vectors.embeddings import Embeddings
from gramloom.vectors.nearest import nearest

_CURVE_POINTS, _NEIGHBOURS = 200, 10


def report(model: Model, out: Location, settings: ReportSettings) -> None:
    out.require_vacant(overwrite=settings.overwrite)
    data = (
        {"model": summarize(model) | {"path": model.location.name}}
        | _curves(model)
        | _words(model, settings)
    )
    # With no `<` in it, no token can end the script element that holds the data.
    payload = json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
    page = resources.files(__package__).joinpath("report.html").read_text("utf-8")
    out.write(page.replace("/*DATA*/", payload).encode())


def _curves(model: Model) -> dict[str, Any]:
    counts = to_numpy(model.read(EMBEDDINGS, ["count"])["count"])
    counts = counts[: model.manifest.totals.trained_words]  # Items with no event come after.
    keep = keep_probabilities(
        counts, model.manifest.sample, model.manifest.dataset_settings.subsample_rule
    )
    ranks = np.unique(np.geomspace(1, len(counts), _CURVE_POINTS).round().astype(int))
    return {
        "ranks": ranks.tolist(),
        "counts": counts[ranks - 1].tolist(),
        "keep": keep[ranks - 1].round(4).tolist(),
        "kept_share": float(counts @ keep / counts.sum()),
    }


def _words(model: Model, settings: ReportSettings) -> dict[str, Any]:
    """Word `i` is `tokens[i]`. The commonest have `points` on the map, and many more have `near`.

    `near[i]` indexes `tokens`, which ends with the rare words that occur only as neighbours. So does
    `together[i]`, for a model of events. `labels`, if there are any, go with `tokens`.
    """
    embeddings = Embeddings.load(model)
    unit = embeddings.unit_vectors
    rows = np.arange(min(max(settings.top, settings.search_words), len(unit)))
    found, cosines = nearest(unit, unit[rows], rows[:, None], min(_NEIGHBOURS, len(unit) - 1))
    listed, together = np.union1d(rows, found), None
    if model.manifest.dataset_settings.events:
        batches = Together.of(model).best(rows, _NEIGHBOURS)
        partners = np.concatenate([batch.found for batch in batches])
        listed = np.union1d(listed, partners[partners >= 0])
        together = [listed.searchsorted(each[each >= 0]).tolist() for each in partners]
    points = project(unit[: settings.top], settings).astype(float)
    points = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-9)
    return {
        "method": settings.method,
        "tokens": [embeddings.tokens[row] for row in listed],
        "labels": embeddings.labels and [embeddings.labels[row] for row in listed],
        "together": together,
        "points": points.round(4).tolist(),
        "near": listed.searchsorted(found).tolist(),
        "thousandths": (1000 * cosines).round().astype(int).tolist(),  # Of the cosines.
    }
