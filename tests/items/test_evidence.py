"""Training on events: what is held out, what is judged, and what is published."""

import json
import random

import numpy as np
import pyarrow.csv
import pytest

import gramloom
from gramloom import Embeddings, InputError, SettingsError
from gramloom.items import groups, seen
from gramloom.schemas import tables
from gramloom.trainer import events
from tests.corpora import checksums
from tests.items.shop import FIELDS, TRAINING, aisle_of, baskets, rows, sku


@pytest.fixture(scope="module")
def changed(tmp_path_factory):
    """The last twentieth, on which the model is judged, pairs items as no earlier group does."""
    draw = random.Random(0)
    surprises = [[sku(a, 0), sku(a + 6, 0), "new"] for a in draw.choices(range(2), k=50)]
    out = tmp_path_factory.mktemp("changed") / "run"
    return gramloom.run(rows(baskets(950) + surprises), out, **FIELDS, **TRAINING, draws=1)


def test_a_run_reports_how_it_fares_beside_the_baselines(shop, cli):
    evidence = shop.model.manifest.evidence
    judged = [basket for basket in baskets()[-50:] if len(basket) > 1]
    assert (evidence.groups, evidence.pairs) == (len(judged), sum(len(b) - 1 for b in judged))
    for quality in (evidence.model, evidence.vectors, evidence.cooccurrence):
        assert quality.hit_rate > 0.8  # Ten answers, of the eleven others in its aisle.
    assert evidence.best_sellers.hit_rate < 0.2
    assert f"hit rate {evidence.cooccurrence.hit_rate:.4f}" in cli("info", shop.model.location).out
    assert gramloom.info(shop.model)["model"]["evidence"] == evidence.model_dump()


def test_what_is_judged_has_not_seen_the_latest_groups_and_what_is_published_has(changed):
    evidence = changed.model.manifest.evidence
    assert evidence.pairs == 100
    assert (
        evidence.model.hit_rate == evidence.vectors.hit_rate == evidence.cooccurrence.hit_rate == 0
    )
    assert gramloom.recommend(changed.model, ["06 0"])[0].token == "new"
    assert "06 0" in [each.token for each in gramloom.recommend(changed.model, ["00 0"], 3)]
    assert Embeddings.load(changed.model).similar("new", 1)[0].token in {
        "00 0",
        "01 0",
        "06 0",
        "07 0",
    }


def test_last_nights_model_leaks_nothing_and_still_sets_the_direction(changed, tmp_path):
    settings = TRAINING | {"seed": 2}
    cold = gramloom.train(changed.dataset, tmp_path / "cold", **settings)
    warm = gramloom.train(changed.dataset, tmp_path / "warm", warm_start=changed.model, **settings)
    assert warm.manifest.evidence == cold.manifest.evidence
    assert warm.manifest.epochs[0].loss == cold.manifest.epochs[0].loss
    before, turned, unturned = (
        Embeddings.load(m).unit_vectors for m in (changed.model, warm, cold)
    )
    assert (before * turned).sum(1).mean() > 0.9 > (before * unturned).sum(1).mean()
    scores = (gramloom.neighbours(model)["score"].to_numpy() for model in (warm, cold))
    assert next(scores) == pytest.approx(next(scores), abs=1e-3)


def test_last_nights_vectors_leak_nothing_from_a_file_either(changed, tmp_path):
    old = Embeddings.load(changed.model)
    lines = [" ".join(map(str, [n, *row])) for n, row in enumerate(old.unit_vectors)]
    (tmp_path / "old.vec").write_text("\n".join([f"{len(lines)} {old.dim}", *lines, ""]))
    numbered = [[str(old.rows[item]) for item in items if item in old] for items in baskets(200)]
    dataset = gramloom.prepare(rows(numbered), tmp_path / "dataset", **FIELDS)
    cold = gramloom.train(dataset, tmp_path / "cold", **TRAINING)
    warm = gramloom.train(dataset, tmp_path / "warm", warm_start=tmp_path / "old.vec", **TRAINING)
    assert warm.manifest.evidence == cold.manifest.evidence


def test_a_run_that_is_stopped_while_it_catches_up_ends_the_same(
    changed, tmp_path, monkeypatch, caplog
):
    def stop(*_):
        raise OSError("the disk is gone")

    settings = TRAINING | {"epochs": 2, "checkpoint_every": 0}
    unbroken = gramloom.train(changed.dataset, tmp_path / "unbroken", **settings)
    with monkeypatch.context() as patch:
        patch.setattr(events.EventTraining, "write", stop)
        with pytest.raises(gramloom.GramloomError):
            gramloom.train(changed.dataset, tmp_path / "broken", **settings)
    with caplog.at_level("INFO", "gramloom"):
        resumed = gramloom.train(changed.dataset, tmp_path / "broken", **settings)
    assert caplog.text.count("resuming") == 2
    assert checksums(resumed) == checksums(unbroken)
    assert resumed.manifest.evidence == unbroken.manifest.evidence


@pytest.mark.parametrize(
    "settings",
    [{"model": "cbow"}, {"loss": "hierarchical"}, {"model": "pv-dbow", "epochs": 30}],
    ids=str,
)
def test_other_architectures_are_judged_and_recommend_too(shop, tmp_path, settings):
    model = gramloom.train(shop.dataset, tmp_path / "model", **TRAINING, **settings)
    assert model.manifest.evidence.vectors.hit_rate > 0.7
    assert {aisle_of(each.token) for each in gramloom.recommend(model, ["03 4"])} == {3}


def test_a_language_model_is_refused(shop, tmp_path):
    with pytest.raises(SettingsError, match="takes no events"):
        gramloom.train(shop.dataset, tmp_path / "model", model="nnlm")


def test_of_a_very_long_log_only_the_latest_events_are_counted(changed, monkeypatch):
    items = np.arange(changed.dataset.manifest.totals.trained_words)
    monkeypatch.setattr(groups, "MOST_EVENTS", changed.dataset.manifest.totals.tokens // 4)
    tokens = np.array(changed.model.read(tables.EMBEDDINGS)["token"])
    offsets, values = groups.Groups.of(changed.dataset, items).items
    found = [list(group) for group in np.split(tokens[values], offsets[1:-1])]
    assert 249 <= len(found) <= 250
    assert found[:-50] == baskets(950)[50 - len(found) :]


def test_evaluate_scores_later_files_together(shop, cli, tmp_path):
    later = rows([*baskets(40, seed=5), ["unheard of", "03 4"]])
    pyarrow.csv.write_csv(later[:61], tmp_path / "a.csv")
    pyarrow.csv.write_csv(later[61:], tmp_path / "b.csv")
    done = cli("evaluate", shop.model.location, tmp_path / "a.csv", tmp_path / "b.csv", "--json")
    found = json.loads(done.out)
    assert (done.code, found["pairs"]) == (0, len(later) - 41)
    assert 1 > found["model"]["hit_rate"] > 0.8 > 0.2 > found["best_sellers"]["hit_rate"]
    assert "trained on" not in done.err
    pyarrow.csv.write_csv(rows([["03 4"], ["03 5"]]), tmp_path / "c.csv")
    with pytest.raises(InputError, match="no group has two items"):
        gramloom.evaluate(shop.model, tmp_path / "c.csv")


def test_evaluate_warns_of_groups_that_the_model_has_learnt(shop, tmp_path, caplog):
    """The later orders have the same numbers as the log's, and other items."""
    known = [basket[::-1] for basket in baskets()[:100]]
    log = known + baskets(400, seed=5)[100:]
    pyarrow.csv.write_csv(rows(log), tmp_path / "a.csv")
    gramloom.evaluate(shop.model, tmp_path / "a.csv")
    share = sum(len(basket) > 1 for basket in known) / sum(len(basket) > 1 for basket in log)
    assert f"trained on about {share:.0%} of these groups" in caplog.text


def test_a_sample_of_the_groups_tells_how_many_were_seen(shop, changed, tmp_path, monkeypatch):
    monkeypatch.setattr(seen, "_SAMPLE", 200)
    model = gramloom.train(shop.dataset, tmp_path / "model", **TRAINING, epochs=1)
    assert model.manifest.rows(tables.SEEN_GROUPS.name) == 200
    assert seen.share_seen(model, shop.dataset) == 1
    assert seen.share_seen(model, changed.dataset) < 0.05


def test_a_log_whose_only_pairs_are_held_out_is_learnt_without_evidence(tmp_path):
    log = rows([[sku(n % 12, 0)] for n in range(195)] + [["00 0", "01 0"]] * 5)
    model = gramloom.run(log, tmp_path / "run", **FIELDS, **TRAINING).model
    assert model.manifest.evidence is None
    assert gramloom.recommend(model, ["00 0"])[0].token == "01 0"
