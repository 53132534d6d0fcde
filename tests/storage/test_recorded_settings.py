"""A later release may add settings and change defaults without disturbing what is stored."""

import json
import shutil

import pytest

import gramloom
from gramloom import InputError, SettingsError
from gramloom.schemas import manifest, recorded
from gramloom.schemas.manifest import Recipe
from gramloom.schemas.recorded import Recorded
from gramloom.schemas.settings import PrepareSettings, RunSettings, TrainSettings
from gramloom.storage.folders import open_model
from tests.corpora import TINY
from tests.storage.files import changing_defaults, interrupt_training, snapshot


class LaterSettings(TrainSettings):
    novelty: int = 3


@pytest.fixture
def model(trained, tmp_path):
    return shutil.copytree(trained / "model", tmp_path / "model")


def edit_settings(folder, **values):
    stored = json.loads((folder / "manifest.json").read_text())
    stored["settings"] |= values
    (folder / "manifest.json").write_text(json.dumps(stored))


@pytest.mark.parametrize("type_", [PrepareSettings, TrainSettings])
def test_every_added_setting_says_what_older_folders_mean(type_):
    known = {*recorded.first_defaults({}), *recorded.ADDED}
    assert type_().model_dump().keys() <= known, "add it to `ADDED` in schemas/recorded.py"


def test_a_setting_from_a_later_release_is_not_damage(model):
    before = open_model(model).manifest.fingerprint()
    edit_settings(model, novelty=3)
    assert gramloom.info(model)["model"]["settings"]["novelty"] == 3
    assert open_model(model).manifest.settings.dim == 24
    assert open_model(model).manifest.fingerprint() != before


def test_a_setting_that_makes_no_sense_is_damage(model):
    edit_settings(model, dim="wide")
    with pytest.raises(InputError, match=r"is damaged.*dim"):
        open_model(model)


def test_adding_a_setting_changes_nothing_stored(model, monkeypatch):
    before = open_model(model).manifest.fingerprint()
    monkeypatch.setitem(recorded.ADDED, "novelty", 0)
    monkeypatch.setattr(manifest, "TrainSettings", LaterSettings)
    stored = open_model(model).manifest
    assert (stored.settings.novelty, stored.fingerprint()) == (0, before)
    assert stored.was_made_with(LaterSettings(dim=24, epochs=5))
    assert stored.was_made_with(LaterSettings(dim=24, epochs=5, novelty=0))
    assert not stored.was_made_with(LaterSettings(dim=24, epochs=5, novelty=3))
    assert recorded.Recorded.of(LaterSettings(dim=24, epochs=5, novelty=0)).values == (
        stored.settings_values
    )


def test_the_same_command_line_does_nothing_under_new_defaults(cli, trained):
    command = ("run", trained.parent / "topics.txt", "--out", trained, "--dim=24", "--epochs=5")
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in TINY.items()]
    before, defaults = snapshot(trained), {"seed": 2}
    with (
        changing_defaults(RunSettings, **defaults),
        changing_defaults(PrepareSettings, **defaults),
        changing_defaults(TrainSettings, **defaults),
    ):
        assert cli(*command, *flags).code == 0
        assert "made with --seed 1, not 2" in cli(*command, *flags, "--seed=2").err
    assert "made with --min-count 1, not 5" in cli(*command, "--sample=0").err
    assert snapshot(trained) == before


def test_a_checkpoint_resumes_with_the_defaults_that_it_began_with(trained, tmp_path, caplog):
    command = {"dataset": trained, "out": tmp_path / "model", "epochs": 1}
    with changing_defaults(TrainSettings, dim=8):
        interrupt_training(**command)
    with pytest.raises(SettingsError, match="holds the checkpoint"):
        gramloom.train(**command, dim=100)
    with caplog.at_level("INFO", "gramloom"):
        model = gramloom.train(**command)
    assert "resuming" in caplog.text
    assert model.manifest.settings.dim == 8
    assert gramloom.train(**command) == model


@pytest.mark.parametrize(
    ("made", "wanted", "message"),
    [
        ({}, {"keep_case": True}, "without --keep-case"),
        ({"keep_case": True}, {}, "with --keep-case"),
        ({}, {"text_field": "body"}, "without --text-field"),
        ({"prune": [0, 1]}, {}, "with --prune 0,1"),
        ({"sample": 0}, {"sample": 0.5}, "with --sample 0.0, not 0.5"),
    ],
)
def test_a_changed_setting_is_told_as_it_would_be_typed(made, wanted, message):
    old, new = (Recipe(Recorded.of(PrepareSettings(**each)), {}) for each in (made, wanted))
    assert old.changes(new) == [f"it was made {message}"]
