import json
import math
import shutil
import subprocess
import sys
from collections import Counter

import kenlm
import numpy as np
import pyarrow as pa
import pytest
from scipy import stats

import gramloom
from gramloom import InputError, NgramModel, SettingsError
from gramloom.schemas import tables
from tests.corpora import TINY, zipf
from tests.oracles.smoothing import NaivePruned, naive

SMOOTHINGS = ["mle", "laplace", "add-k", "kneser-ney", "modified-kneser-ney"]
OPTIONS = {"add-k": {"k": 0.3}, "kneser-ney": {"discount": 0.6}}
TEXT = zipf(500, 150, length=(1, 9))
LINES = [line.split() for line in TEXT.splitlines()]
UNSEEN = [
    *zipf(12, 170, length=(1, 6), seed=1).splitlines(),
    "",
    *TEXT.splitlines()[:6],
    "w0 x y w0",
]
TOMORROW = [
    "我 明天 要 去 学校",
    "我 明天 要 去 玩",
    "我 明天 要 睡觉",
    "我 明天 要 上班",
    "我 明天 要 吃饭",
]


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("language")
    (folder / "text.txt").write_text(TEXT)
    return gramloom.prepare(folder / "text.txt", folder / "d", order=4, split_size=3000, **TINY)


def assert_agrees(model, oracle):
    scores, expected, orders = model.score_batch(UNSEEN), [], []
    for line in UNSEEN:
        words = ("<s>", *(w if w in oracle.words else "<unk>" for w in line.split()), "</s>")
        for end in range(1, len(words)):
            context = words[max(0, end - oracle.order + 1) : end]
            expected.append(oracle.probability(context, words[end]))
            orders.append(
                max(
                    n
                    for n in range(1, len(context) + 2)
                    if n == 1 or oracle.raw[words[end + 1 - n : end + 1]]
                )
            )
    assert 10**scores.log10_probability == pytest.approx(expected, rel=1e-5)
    return scores, orders


@pytest.mark.parametrize("order", [1, 2, 3, 4])
@pytest.mark.parametrize("smoothing", SMOOTHINGS)
def test_every_smoothing_and_order_matches_its_oracle_and_sums_to_one(dataset, smoothing, order):
    model = NgramModel.load(dataset, smoothing=smoothing, order=order, **OPTIONS.get(smoothing, {}))
    oracle = naive(smoothing, LINES, order)
    scores, orders = assert_agrees(model, oracle)
    assert scores.order.tolist() == orders
    for context in ([], LINES[3][:1], LINES[0][:3], ["w0", "w0", "w149", "w148"]):
        history = ("<s>", *context)[max(0, len(context) + 2 - order) :]
        wanted = {word: oracle.probability(history, word) for word in oracle.words}
        unknown = model.probability("unseen", context)
        found = dict(model.predict(context, top=999)) | {"<unk>": unknown}
        assert found == pytest.approx(
            {w: p for w, p in wanted.items() if p or w == "<unk>"}, rel=1e-5
        )
        assert sum(found.values()) == pytest.approx(1 if any(wanted.values()) else 0)


@pytest.mark.parametrize("prune", [(0, 0, 1), (0, 1, 2), (2,)])
def test_pruned_models_match_the_oracle_and_kenlm_reads_them_alike(prepare, tmp_path, prune):
    pruned = prepare(TEXT, order=4, prune=prune, split_size=1500)
    model, oracle = NgramModel.load(pruned), NaivePruned(LINES, 4, prune)
    scores, _ = assert_agrees(model, oracle)
    assert pruned.manifest.rows("ngrams/order-3") == sum(
        len(g) == 3 and oracle.is_kept(g) for g in list(oracle.raw)
    )
    assert model.distribution(model.frame(pa.array(["w0 w1"])).ids[:-1]).sum() == pytest.approx(1)
    gramloom.export(pruned, tmp_path / "lm.arpa", format="arpa")
    peer = kenlm.Model(str(tmp_path / "lm.arpa"))
    logs, orders, unknown = zip(
        *(s for line in UNSEEN for s in peer.full_scores(line)), strict=True
    )
    assert scores.log10_probability == pytest.approx(logs, abs=1e-5)
    assert (tuple(scores.order), tuple(scores.unknown)) == (orders, unknown)


def test_a_pruned_dataset_refuses_what_it_cannot_answer(cli, prepare, write, tmp_path):
    assert cli("prepare", write(TEXT), "--out", tmp_path / "p", "--prune", "0,0,1").code == 0
    with pytest.raises(SettingsError, match="needs counts that `prune` dropped"):
        NgramModel.load(tmp_path / "p", smoothing="laplace")
    model = NgramModel.load(tmp_path / "p", order=2)
    assert_agrees(model, naive("modified-kneser-ney", LINES, 2))
    assert model.count("w149 w149") == 0
    with pytest.raises(InputError, match="at most 1 times"):
        model.count("w149 w149 w149")
    with pytest.raises(SettingsError, match="must not fall"):
        prepare(TEXT, prune=[1, 0])


def test_the_worked_examples(prepare):
    model = NgramModel.load(prepare("\n".join(TOMORROW), order=4), smoothing="mle")
    assert model.count("我 明天 要") == model.count("我明天要") == 5
    assert model.probability("去", "我 明天 要") == pytest.approx(2 / 5)
    assert model.predict("我明天要", top=1) == [("去", pytest.approx(2 / 5))]
    assert model.probability("去", "明天 要", mid_sentence=True) == pytest.approx(2 / 5)
    two = NgramModel.load(prepare("\n".join(TOMORROW[:2]), order=2))
    assert two.continuation_probability("明天") == 1 / 8


def test_counts(dataset):
    model, oracle = NgramModel.load(dataset), naive("mle", LINES, 4)
    grams = [*list(oracle.raw)[::7], ("w0", "absent"), ("w149",) * 4]
    assert model.count_batch(grams).tolist() == [oracle.raw[gram] for gram in grams]
    with pytest.raises(InputError, match="1 to 4 tokens"):
        model.count("a b c d e")
    with pytest.raises(SettingsError, match="prepared to order 4"):
        NgramModel.load(dataset, order=5)


def test_k_is_tuned_to_the_least_perplexity(dataset, write):
    held_out = zipf(200, 150, length=(1, 9), seed=2)
    tuned = NgramModel.load(dataset, smoothing="add-k", order=2, tune=write(held_out))
    k, lines = tuned.settings.k, held_out.splitlines()
    for other in (k * 0.9, k * 1.1):
        rival = NgramModel.load(dataset, smoothing="add-k", order=2, k=other)
        assert tuned.perplexity(lines) < rival.perplexity(lines)


def test_score_command(cli, dataset, write):
    path, model = write("\n".join(UNSEEN)), NgramModel.load(dataset)
    scores = model.score_batch(UNSEEN)
    found = json.loads(cli("score", dataset.location, path, "--json").out)
    assert [row["log10_probability"] for row in found["line_scores"]] == pytest.approx(
        scores.lines, abs=1e-5
    )
    each = [model.perplexity([line]) for line in UNSEEN]
    assert [row["perplexity"] for row in found["line_scores"]] == pytest.approx(each, abs=1e-4)
    header, *rows = cli("score", dataset.location, path, write("w0", "b.txt")).out.splitlines()
    assert header == "line\tlog10_probability\ttokens\tunknown\tperplexity"
    assert [float(row.split("\t")[4]) for row in rows if row[0] != "#"][1:] == pytest.approx(
        each, abs=1e-4
    )
    known = scores.log10_probability[~scores.unknown]
    assert found["perplexity"] == pytest.approx(10 ** -scores.log10_probability.mean())
    assert found["perplexity_without_unknown"] == pytest.approx(10 ** -known.mean())
    rows = cli("score", dataset.location, write("W0 x\n"), "--tokens").out.splitlines()
    assert [row.split("\t")[1::3] for row in rows[:4]] == [
        ["token", "unknown"],
        ["w0", "false"],
        ["x", "true"],
        ["</s>", "false"],
    ]
    table = write('id,text\n1,"w0\nw1"\n', "a.csv")
    assert (
        json.loads(cli("score", dataset.location, table, "--summary", "--json").out)["tokens"] == 3
    )


def test_a_zero_probability_is_reported_as_such(cli, dataset, write):
    command = ("score", dataset.location, write('w0 "x w0\n'), "--smoothing=mle", "--tokens")
    text, found = cli(*command).out, json.loads(cli(*command, "--json").out)
    assert "-inf" in text
    assert "nan" not in text.lower()
    assert (found["perplexity"], found["zero_probabilities"]) == (None, 3)
    assert NgramModel.load(dataset, smoothing="mle").score("x") == -math.inf


def test_generation_follows_the_model_and_its_seed(cli, prepare):
    dataset = prepare("\n".join(TOMORROW), order=4)
    model = NgramModel.load(dataset, smoothing="mle")
    made = Counter(" ".join(tokens) for tokens in model.generate(count=300, seed=3))
    assert made.keys() == set(TOMORROW)
    assert stats.chisquare(list(made.values())).pvalue > 0.001
    assert (
        model.generate(count=9, seed=3)
        == model.generate(count=9, seed=3)
        != model.generate(count=9)
    )
    for sharp in ({"top_k": 1}, {"temperature": 0}, {"temperature": 0.02}):
        assert {tokens[0] for tokens in model.generate("我明天要", count=20, **sharp)} == {"去"}
    assert (
        cli("generate", dataset.location, "我", "--max-tokens=2", "--top-k=1").out == "我 明天 要\n"
    )
    assert model.generate_text("我", max_tokens=2, top_k=1) == ["我 明天 要"]
    assert model.predict_batch(["我", "我明天要"], top=1) == [
        [("明天", 1)],
        [("去", pytest.approx(2 / 5))],
    ]
    assert cli("predict", dataset.location, "我", "--top=1", "--smoothing=mle").out == "明天\t1\n"
    assert cli("generate", dataset.location, "学校 我", "--smoothing=mle").code == 3


def test_sentences_are_split_in_the_corpus_and_in_queries(prepare):
    paragraph = "Dr. Who met J. R. Smith at 3.30 p.m. today. “Did he?” He did! 我们去。他们不去！"
    dataset = prepare(f"{paragraph}\nThe end . the rest\n", split_sentences=True)
    assert (dataset.manifest.totals.documents, dataset.manifest.totals.sentences) == (2, 7)
    model = NgramModel.load(dataset)
    assert model.count_batch(
        [["<s>", "did"], ["today", "did"], ["dr", "who"], ["r", "smith"]]
    ).tolist() == [1, 0, 1, 1]
    assert model.score("He did! The end.") == pytest.approx(
        model.score("He did") + model.score("the end")
    )


def test_readers_that_arrive_together_build_one_index_and_load_no_heavy_library(dataset, tmp_path):
    copy = shutil.copytree(
        dataset.location.path, tmp_path / "d", ignore=shutil.ignore_patterns("index")
    )
    script = (
        "import sys, logging, gramloom; logging.basicConfig(level='INFO');"
        "print(gramloom.NgramModel.load(sys.argv[1]).score('w0 w1'));"
        "assert not {'torch', 'apache_beam'} & set(sys.modules)"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    readers = [subprocess.Popen([sys.executable, "-c", script, copy], **pipes) for _ in range(3)]
    outputs, logs = zip(*(reader.communicate() for reader in readers), strict=True)
    assert [reader.returncode for reader in readers] == [0] * 3
    assert set(outputs) == {f"{NgramModel.load(dataset).score('w0 w1')}\n"}
    assert "".join(logs).count("indexing") == 1
    next(copy.glob("index/*-3/levels")).write_bytes(b"cut")
    assert NgramModel.load(copy).score("w0 w1") == float(outputs[0])


def chain(lines, seed):
    """Each word depends on the one two places back; a few rare words end lines."""
    random, rows = np.random.default_rng(seed), []
    for _ in range(lines):
        words = random.integers(12, size=2).tolist()
        for _ in range(6):
            words.append((words[-2] + random.integers(1, 3)) % 12)
        rows.append(
            " ".join(f"w{word}" for word in words)
            + f" rare{random.integers(10**4)}" * (random.random() < 0.1)
        )
    return rows


def test_the_nnlm_learns_and_answers_alone_or_mixed(cli, prepare, write, tmp_path):
    dataset = prepare("\n".join(chain(26_000, 0)), order=2, min_count=20, draws=0)
    settings = {"model": "nnlm", "dim": 16, "hidden": 32, "epochs": 1, "learning_rate": 0.02}
    trained = gramloom.train(dataset, tmp_path / "m", **settings)
    neural, ngram, unseen = (
        gramloom.language_model(trained),
        NgramModel.load(dataset),
        chain(200, 1),
    )
    assert len(gramloom.Embeddings.load(trained)) == 12

    # The NumPy forward pass gives the held-out loss that torch reported.

    names = dataset.read(tables.VOCABULARY)["token"].to_pylist()
    held = [[names[w] for w in row] for row in dataset.read(tables.HELD_OUT)["tokens"].to_pylist()]
    assert math.log(neural.perplexity(held)) == pytest.approx(
        trained.manifest.epochs[-1].held_out_loss, rel=1e-4
    )
    assert {token for token, _ in neural.predict("w0 w5 w1", top=2)} == {"w6", "w7"}

    mixed = gramloom.language_model(trained, mix=dataset, tune=write("\n".join(chain(200, 2))))
    assert mixed.weights[0] > 0.8
    assert mixed.perplexity(unseen) < 0.7 * ngram.perplexity(unseen)
    for model in (neural, mixed):
        line = model.frame(pa.array([f"w3 {names[-1]} w4"]))
        stepwise = [model.distribution(line.ids[:end]) for end in range(1, 5)]
        assert [each.sum() for each in stepwise] == pytest.approx([1] * 4)
        assert model.log10_probabilities(line)[0] == pytest.approx(
            [math.log10(each[word]) for each, word in zip(stepwise, line.ids[1:], strict=True)],
            abs=1e-4,
        )
    assert len(cli("generate", tmp_path / "m", "w0", "--mix", dataset.location).out.split()) > 1
    assert "held-out perplexity" in cli("info", tmp_path / "m").out


def test_queries_that_would_mislead_are_refused(dataset):
    model = NgramModel.load(dataset)
    assert model.probability("W0.", "w1") == model.probability("w0", "w1")
    assert model.continuation_probability("</s>") > 0
    with pytest.raises(InputError, match="2 tokens"):
        model.probability("w0 w1")
    with pytest.raises(InputError, match="as a list"):
        model.count("<s> w0")
    with pytest.raises(SettingsError, match="`k` needs smoothing='add-k'"):
        NgramModel.load(dataset, smoothing="laplace", k=5)


@pytest.mark.parametrize("smoothing", SMOOTHINGS)
def test_an_order_with_no_ngrams_is_answered(prepare, smoothing):
    model = NgramModel.load(prepare("a b\n", order=6), smoothing=smoothing)
    assert model.score("a b") > model.score("a b a b a b a")
    assert model.predict("a")[0].token == "b"


def test_scores_carry_the_users_ids(cli, dataset, write):
    path = write('{"id": "a\\"", "text": "w0"}\n\n{"id": 7, "text": "w1"}', "a.jsonl")
    for rows, flags in (("line_scores", ()), ("token_scores", ("--tokens",))):
        found = json.loads(
            cli("score", dataset.location, path, "--id-field=id", "--json", *flags).out
        )
        assert {(row["line"], row["id"]) for row in found[rows]} == {(1, 'a"'), (2, "7")}
