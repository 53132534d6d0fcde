"""`filter`: its speed beside a script on `kenlm`, and how well it chooses.

The speed needs KenLM's `build_binary` on the path.
"""

import json
import os
import random
from collections import Counter
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from sys import executable

import gramloom
from benchmarks import measure as m
from tests.pipelines.clusters import environment, flink_cluster
from tests.servers import dask_cluster

_LINES_PER_RECORD = 10  # About 2 kB, as web pages are. Shorter records would slow the peer more.
_DOMAIN_SAMPLE = 2000


def model_of(lines: Iterable[str], out: Path, **settings: object) -> Path:
    if not out.exists():
        gramloom.prepare(texts=lines, out=out, draws=0, **settings)
    return out


def write_records(records: Iterable[dict[str, object]], out: Path) -> Path:
    with out.open("w") as file:
        file.writelines(f"{json.dumps(record)}\n" for record in records)
    return out


def read_records(folder: Path) -> Iterable[dict[str, object]]:
    for path in sorted(folder.glob("*.jsonl")):
        with path.open() as file:
            yield from map(json.loads, file)


def pages(lines: list[str], size: int) -> Iterable[dict[str, object]]:
    """Records of lines that are drawn at random, to about `size` bytes."""
    draw = random.Random(0)
    for number in count():
        text = " ".join(draw.choices(lines, k=_LINES_PER_RECORD))
        yield {"id": number, "url": f"https://example.org/{number}", "text": text}
        size -= len(text) + 64
        if size <= 0:
            return


def set_up(corpus: Path, megabytes: int, work: Path) -> tuple[Path, Path, Path]:
    """Our model and KenLM's of half the corpus's lines, and records made of the other half."""
    lines, binary = corpus.read_text().splitlines(), work / "half.probing"
    ours = model_of(lines[::2], work / "half", order=5, tokenizer="whitespace")
    if not binary.exists():
        gramloom.export(ours, work / "half.arpa", format="arpa", overwrite=True)
        m.measure("build_binary", work / "half.arpa", binary)
        m.remove(work / "half.arpa")
    if not (records := work / f"pages-{megabytes}.jsonl").exists():
        write_records(pages(lines[1::2], megabytes * 10**6), records)
    # This builds the index and compiles the kernels.
    small = m.head(records, 10**5, work / "small.jsonl")
    m.gramloom("filter", ours, small, "--keep=0.25", out=work / "ours")
    return ours, binary, records


def speed(ours: Path, binary: Path, records: Path, work: Path) -> None:
    m.heading(f"{records.stat().st_size / 1e6:,.0f} MB", "Seconds", "Speed", "Peak MB", "Model, MB")
    m.remove(work / "theirs")
    peer = m.measure(
        executable, "-m", "benchmarks.kenlm_filter", binary, records, work / "theirs", 0.25
    )
    index = sum(file.stat().st_size for file in (ours / "index").rglob("*") if file.is_file())
    for name, run, size in (
        ("`kenlm` script, the best quarter", peer, binary.stat().st_size),
        ("`filter`", m.gramloom("filter", ours, records, out=work / "all"), index),
        (
            "`filter --keep 0.25`",
            m.gramloom("filter", ours, records, "--keep=0.25", out=work / "ours"),
            index,
        ),
    ):
        ratio = f"{peer.seconds / run.seconds:.1f}×"
        m.row(name, f"{run.seconds:.1f}", ratio, f"{run.megabytes:,.0f}", f"{size / 2**20:,.0f}")
    m.remove(work / "all")
    found, expected = (
        {record["id"]: record["perplexity"] for record in read_records(folder)}
        for folder in (work / "ours/records", work / "theirs")
    )
    both = found.keys() & expected.keys()
    gap = max(abs(found[id_] / expected[id_] - 1) for id_ in both)
    print(f"\nKept: {len(found):,} and {len(expected):,}, of which {len(both):,} by both.")
    print(f"Their perplexities differ by at most {gap:.1e} of their value.")


def on_clusters(ours: Path, records: Path, work: Path) -> None:
    """After `speed`. A manifest has every file's checksum, and the report."""
    os.environ |= environment()
    m.heading("Runner", "Seconds", "The same manifest as the local runner's")
    for name, cluster in (("Flink", flink_cluster), ("Dask", dask_cluster)):
        with cluster() as started:
            run = m.gramloom(
                "filter", ours, records, "--keep=0.25", *started.options, out=work / name
            )
        found, expected = (work / folder / "manifest.json" for folder in (name, "ours"))
        m.row(name, f"{run.seconds:.0f}", found.read_text() == expected.read_text())
        m.remove(work / name)


def dirty(lines: list[str]) -> list[dict[str, object]]:
    """Each line as it is, with its words shuffled, as nothing, and as a loop of some of its words."""
    draw, records = random.Random(0), []
    for line in lines:
        words = line.split()
        start = draw.randrange(len(words))
        loop = words[start : start + draw.randint(1, 12)] * draw.randint(3, 30)
        kinds = {"clean": words, "shuffled": draw.sample(words, len(words)), "empty": []}
        records += [
            {"kind": k, "text": " ".join(w)} for k, w in (kinds | {"looping": loop}).items()
        ]
    draw.shuffle(records)
    return records


def cleaning(corpus: Path, test: Path, work: Path) -> None:
    lines, unseen = corpus.read_text().splitlines(), test.read_text().splitlines()
    model = model_of(lines, work / "whole", order=5, tokenizer="whitespace")
    kinds = ("clean", "shuffled", "empty", "looping")
    m.heading("Lines of the test text", "Flags", *(f"Kept: {kind}" for kind in kinds))
    for least in (1, 10, 20):
        chosen = [line for line in unseen if len(line.split()) >= least]
        records = write_records(dirty(chosen), work / "dirty.jsonl")
        for flags, settings in (("", {}), ("`--min-order-gain 0`", {"min_order_gain": 0})):
            gramloom.filter(model, records, work / "best", keep=0.25, overwrite=True, **settings)
            kept = Counter(record["kind"] for record in read_records(work / "best/records"))
            shares = (f"{kept[kind] / kept.total():.1%}" for kind in kinds)
            m.row(f"{len(chosen):,} of {least} words or more", flags, *shares)


def hidden_domain(raw: Path, domains: list[Path], work: Path) -> None:
    """Some of a domain's lines make its model, as many are the test, and the rest are in the pool."""
    m.heading("Domain", "Share of the pool", "A tenth", "Of the domain", "Tokens", "Perplexity", "")
    every = raw.read_text().splitlines()
    for domain in domains:
        draw, own = random.Random(0), list(dict.fromkeys(domain.read_text().splitlines()))
        draw.shuffle(own)
        seed, test = own[:_DOMAIN_SAMPLE], own[_DOMAIN_SAMPLE : 2 * _DOMAIN_SAMPLE]
        members, hidden = set(own), own[2 * _DOMAIN_SAMPLE :]
        pool = [line for line in every if line not in members] + hidden
        draw.shuffle(pool)
        (folder := work / domain.stem).mkdir()
        (folder / "pool.txt").write_text("".join(f"{line}\n" for line in pool))
        first = model_of(seed, folder / "first")
        # As in Moore and Lewis's paper, the general model is of as much text as the domain's.
        share = sum(map(len, seed)) / sum(map(len, pool))
        general = model_of(draw.sample(pool, round(share * len(pool))), folder / "general")
        tenths = {"Random": draw.sample(pool, len(pool) // 10)}
        for name, against in (("By perplexity", None), ("`--against`", general)):
            out = folder / f"kept-{len(tenths)}"
            gramloom.filter(first, folder / "pool.txt", out, keep=0.1, against=against)
            files = sorted((out / "records").iterdir())
            tenths[name] = [line for file in files for line in file.read_text().splitlines()]
        baseline = None
        for number, (name, lines) in enumerate(tenths.items()):
            model = model_of(lines, folder / f"tenth-{number}")
            perplexity = gramloom.language_model(model).perplexity(test)
            baseline = baseline or perplexity
            m.row(
                *(domain.stem, f"{len(hidden) / len(pool):.1%}", name),
                f"{sum(line in members for line in lines) / len(hidden):.0%}",
                f"{gramloom.info(model)['dataset']['totals']['tokens']:,}",
                *(f"{perplexity:.0f}", f"{perplexity / baseline - 1:+.0%}"),
            )
        m.remove(folder)


def main() -> None:
    parser = m.parser(__doc__)
    parser.add_argument("--megabytes", type=int, default=1000, help="of records; 0 skips the speed")
    parser.add_argument("--clusters", action="store_true", help="after `make test-clusters`")
    parser.add_argument("--test", type=Path, help="unseen text, to be mixed with junk")
    parser.add_argument(
        "--raw", type=Path, help="mixed text to hide a domain in; default: the corpus"
    )
    parser.add_argument("--domain", type=Path, action="append", help="text of one domain")
    options = parser.parse_args()
    with m.workspace() as work:
        if options.megabytes:
            ours, binary, records = set_up(options.corpus, options.megabytes, work)
            speed(ours, binary, records, work)
            if options.clusters:
                on_clusters(ours, records, work)
        if options.test:
            cleaning(options.corpus, options.test, work)
        if options.domain:
            hidden_domain(options.raw or options.corpus, options.domain, work)


if __name__ == "__main__":
    main()
