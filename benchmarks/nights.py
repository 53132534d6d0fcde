"""A job from night to night: are its vectors stable, fresh, and as good as a cold start's?"""

import itertools
from pathlib import Path

import numpy as np

import gramloom
from benchmarks import measure as m
from gramloom import Embeddings

JOB = 'inputs = "{run_id}.txt"\nout = "%s"\nkeep = 2\n[prepare]\norder = 1\ndraws = 0\n'
# Each pair swaps its usage overnight. A new word takes over half of the uses of each twin.
SWAPPED = [
    ("king", "acid"),
    ("film", "wheat"),
    ("horse", "debt"),
    ("sword", "harbour"),
    ("violin", "cabbage"),
]
TWINS = ["water", "president", "ship", "flower", "doctor"]


def night(work: Path, job: str, run_id: int, lines: list[str]) -> tuple[object, Embeddings]:
    (work / f"{job}.toml").write_text(JOB % job)
    (work / f"{run_id}.txt").write_text("".join(lines))
    summary = gramloom.job(work / f"{job}.toml", str(run_id))
    return summary, Embeddings.load(work / f"{job}/runs/{run_id}")


def cold(work: Path, job: str, run_id: int, seed: int = 1) -> Embeddings:
    model = gramloom.train(work / f"{job}/runs/{run_id}", work / "cold", seed=seed, overwrite=True)
    return Embeddings.load(model)


def planted(lines: list[str]) -> list[str]:
    swaps = dict(SWAPPED) | {b: a for a, b in SWAPPED}
    both = swaps, swaps | {twin: f"new{twin}" for twin in TWINS}
    return [
        " ".join(both[n % 2].get(w, w) for w in line.split()) + "\n" for n, line in enumerate(lines)
    ]


def stability(lines: list[str], work: Path) -> None:
    size = len(lines) * 10 // 12
    tonight = lines[size // 5 :]  # It shares 80% of its lines with the first night.
    _, old = night(work, "out", 1, lines[:size])
    summary, new = night(work, "out", 2, tonight)
    common = [word for word in new.tokens if word in old.rows][:10_000]
    found = new.nearest(np.array([old[word] for word in common]), top=1)
    m.heading("Two nights that share 80%", "Figure")
    m.row(
        "Mean cosine of the 10,000 commonest words with themselves",
        f"{summary.drift.mean_cosine:.3f}",
    )
    m.row(
        "Last night's vector finds its own word first",
        f"{m.mean([n[0].token == w for n, w in zip(found, common, strict=True)]):.2%}",
    )
    for check in summary.checks:
        m.row(f"Gate `{check.gate}`", check.message)
    try:
        night(work, "out", 3, tonight[::2])
        m.row("A night with half its input", "published")
    except gramloom.GateError as error:
        m.row("A night with half its input", f"stopped: {str(error).splitlines()[1].strip()}")

    before = new
    summary, warm = night(work, "out", 4, planted(lines[:size]))
    changed = dict(SWAPPED) | {b: a for a, b in SWAPPED}
    for name, vectors in (("warm", warm), ("cold", cold(work, "out", 4))):
        near = {word: {n.token for n in vectors.similar(word)} for word in changed}
        inherited = m.mean(
            [
                len(near[w] & {n.token for n in before.similar(was)}) / 10
                for w, was in changed.items()
            ]
        )
        first = sum(vectors.similar(f"new{twin}")[0].token == twin for twin in TWINS)
        m.row(f"Changed words have their new neighbours, {name} start", f"{inherited:.0%}")
        m.row(f"New words find their twin first, {name} start", f"{first} of {len(TWINS)}")
    heads = {word.token for word in summary.drift.drifted[: len(changed)]}
    m.row(
        "Changed words at the head of the drift report",
        f"{len(heads & changed.keys())} of {len(changed)}",
    )
    m.row(
        "New words at the head of its list",
        f"{len({f'new{t}' for t in TWINS} & set(summary.drift.new_words[:5]))} of 5",
    )


def month(lines: list[str], work: Path, files: list[Path], nights: int) -> None:
    """Each night has a third of the corpus, a tenth of which is new."""
    size = len(lines) // 3
    m.heading("A moving third of the corpus", "Mean norm", *(file.stem for file in files))

    def report(name: str, models: list[Embeddings]) -> None:
        norm = m.mean([np.linalg.norm(each.vectors[:10_000], axis=1).mean() for each in models])
        scores = (
            m.mean([gramloom.evaluate(each, file).score for each in models]) for file in files
        )
        m.row(name, f"{norm:.2f}", *(f"{score:.3f}" for score in scores))

    for number in range(1, nights + 1):
        start = number * size // 10
        _, vectors = night(
            work,
            "month",
            number,
            list(itertools.islice(itertools.cycle(lines), start, start + size)),
        )
        if number in (1, 2, 5) or number % 10 == 0:
            report(f"Night {number}", [vectors])
    report(
        f"A cold start on night {nights}, 3 seeds",
        [cold(work, "month", nights, seed) for seed in (1, 2, 3)],
    )


def main() -> None:
    parser = m.parser(__doc__)
    parser.add_argument("--nights", type=int, default=30)
    options = parser.parse_args()
    lines = options.corpus.read_text().splitlines(keepends=True)
    with m.workspace() as work:
        stability(lines, work)
        if options.nights:
            month(lines, work, m.evaluation_files(options), options.nights)


if __name__ == "__main__":
    main()
