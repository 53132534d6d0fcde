"""What each page takes its reader to have already: files, models, and names in Python.

A function here is named after its page. It works in that page's own empty folder, which is the
current one, and may return the names that the page's Python examples use without defining them.
"""

import gzip
import importlib
import json
import os
import random
import shutil
import sys
from datetime import date, timedelta
from pathlib import Path

import duckdb
import numpy
import pandas

import gramloom
from tests.corpora import topics
from tests.manual.pages import ROOT
from tests.shops import ITEMS, as_csv, orders
from tests.text.tokenizer_files import prose, sentencepiece_model

# The manual's words take the place of those of the two commonest topics.
_WORDS = "king queen man woman the united states once upon court battery text Kündigung Entlassung"
_SMALL = {"dim": 16, "epochs": 2, "threads": 1}


def text(seed=0):
    made = topics(5000, seed)
    for number, word in enumerate(_WORDS.split()):
        made = made.replace(f"t{number // 10}w{number % 10}", word)
    return made


def _write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def _texts(*names):
    for seed, name in enumerate(names):
        _write(name, text(seed))


def _records(field, seed=0):
    lines = enumerate(text(seed).splitlines())
    return [{"id": f"review-{number}", field: line} for number, line in lines]


def _json_lines(records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


def _word_model(out="out"):
    _texts("corpus.txt")
    return gramloom.run("corpus.txt", out, order=1, **_SMALL)


def _order_lines(seed=0):
    aisles = [("teapot", "cup"), ("85123A", "22423", "seeds"), ("lamp", "bulb")]
    baskets = random.Random(seed).choices(aisles, k=60)
    return [(order, item) for order, basket in enumerate(baskets) for item in basket]


def _clicks():
    return [
        {"user": user, "page": page, "at": 1_700_000_000 + second}
        for second, (user, page) in enumerate(_order_lines())
    ]


def _bigquery_of(monkeypatch, rows):
    """Beam's source becomes a list of rows, and the runner one that downloads nothing."""
    import apache_beam as beam
    from apache_beam.options.pipeline_options import PipelineOptions

    monkeypatch.setattr(beam.io, "ReadFromBigQuery", lambda **_: beam.Create(rows), raising=False)
    return beam, PipelineOptions(["--runner=FnApiRunner"])


def readme(_):
    _texts("corpus.txt")
    _write("orders.csv", as_csv(["order", "product"], _order_lines()))


def python(_):
    _texts("corpus.txt")
    posts = pandas.DataFrame(_records("body"))
    posts.rename(columns={"body": "text"}).to_csv("big.csv", index=False)
    database = duckdb.connect()
    database.register("posts", posts)
    frame = posts.rename(columns={"id": "review_id", "body": "review"})
    return {"frame": frame, "duckdb": database, "pandas": pandas}


def tokenizers(_):
    _write("corpus.txt", "\n".join(prose(300)))
    _write("text.txt", "\n".join(prose(10, seed=1)))
    _write("spm.model", sentencepiece_model())
    pieces = gramloom.prepare("corpus.txt", "earlier", tokenizer="spm.model", draws=0)
    gramloom.export(pieces, "lm.arpa", format="arpa")


def training(_):
    import torch

    _write("corpus.jsonl", _json_lines(_records("text")))
    _write("new.jsonl", _json_lines(_records("text", seed=1)[:5]))
    gramloom.run("corpus.jsonl", "out", id_field="id", order=1, **_SMALL)
    return {"torch": torch}


def vectors(monkeypatch):
    import torch

    spacy = os.environ.get("GRAMLOOM_TEST_SPACY")
    assert spacy, "use `make test-install`, which installs spaCy in a folder of its own"
    monkeypatch.setattr("sys.path", [*sys.path, spacy])
    _word_model()
    pairs = "king\tqueen\t9\nman\twoman\t8\nking\tbattery\t1\n"
    _write("SimLex-999.txt", pairs)
    _write("rare-words.txt", f"{pairs}king\tkinglet\t5\n")
    _write("questions-words.txt", ": family\nman king woman queen\n")
    return {"numpy": numpy, "torch": torch, "spacy": importlib.import_module("spacy")}


def gpu(_):
    _texts("corpus.txt")


def language_models(_):
    _texts("corpus.txt", "test.txt", "held-out.txt", "other.txt", "news.txt", "law.txt")
    gramloom.prepare("news.txt", "news", draws=0)
    law = gramloom.prepare("law.txt", "law", draws=0)
    for name in ("law.arpa", "theirs.arpa.gz", "web.arpa.gz"):
        gramloom.export(law, name, format="arpa")


def filtering(monkeypatch):
    _texts("wikipedia.txt", "medical.txt", "sample-of-crawl.txt", "crawl/1.txt", "crawl/2.txt")
    beam, options = _bigquery_of(monkeypatch, _records("body"))
    return {"beam": beam, "pipeline": beam.Pipeline(options=options)}


def events(_):
    frame = pandas.DataFrame(_order_lines(), columns=["order_id", "product_id"])
    _write("orders/1.csv", frame.to_csv(index=False))
    pandas.DataFrame(_clicks()).to_parquet("clicks.parquet")
    return {"frame": frame}


def recommendations(_):
    for seed, folder in enumerate(["orders", "later-orders"]):
        _write(f"{folder}/1.csv", as_csv(["order_id", "product_id"], _order_lines(seed)))
    products = [(item, item.title(), item[0], len(item)) for item in dict(_order_lines()).values()]
    _write("products.csv", as_csv(["product_id", "name", "category", "brand"], products))


def shop(_):
    """There has been a night before, to roll back to. Midnight may pass during the test."""
    shutil.copy(ROOT / "examples/shop.toml", ".")
    days = [str(date.today() - timedelta(back)) for back in range(8)]
    for day in days:
        _write(f"orders/{day}.csv", orders(day).replace(f",{ITEMS[-1]},", ",22423,"))
    gramloom.job("shop.toml", days[2])
    return {"database": "shop.duckdb"}


def beam(monkeypatch):
    beam, options = _bigquery_of(monkeypatch, _records("body"))
    pipeline = beam.Pipeline(options=options)
    rows = pipeline | beam.Create(_clicks())
    return {"options": options, "clean": dict, "rows": rows, "out": "clicks"}


def jobs(_):
    shutil.copy(ROOT / "examples/job.toml", ".")
    for day in (1, 2):
        lines = _json_lines(_records("body", day) * 2)
        _write(f"corpus/2027-01-0{day}/1.jsonl.gz", gzip.compress(lines.encode()))
    gramloom.job("job.toml", "2027-01-01")


def warehouses(_):
    _word_model("MODEL")
    return {"database": "vectors.db"}


def migrating(_):
    _texts("corpus.txt")


def files(_):
    _word_model()
