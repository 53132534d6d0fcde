"""Every setting is visible to `help()`, `inspect.signature` and an editor."""

import inspect
import pydoc

import jedi
import pytest

import gramloom
from gramloom.schemas.settings import PrepareSettings, RunSettings, TrainSettings
from tests.api import write_stubs


def test_the_stubs_follow_the_declarations():
    for path, parts in write_stubs.stubs().items():
        is_current = path.read_text() == write_stubs.formatted(path, parts)
        assert is_current, f"{path.name} is stale: run python -m tests.api.write_stubs"


@pytest.mark.parametrize(
    ("name", "settings"),
    [("prepare", PrepareSettings), ("train", TrainSettings), ("run", RunSettings)],
)
def test_help_and_signature(name, settings):
    function = getattr(gramloom, name)
    parameters = inspect.signature(function).parameters
    page = " ".join(pydoc.render_doc(function, renderer=pydoc.plaintext).split())
    for setting, field in settings.model_fields.items():
        assert parameters[setting].kind == inspect.Parameter.KEYWORD_ONLY
        assert f"{setting}: {field.description[:20]}" in page
    assert str(parameters["seed"]) == "seed: int = 1"


def test_a_signature_shows_what_may_be_passed():
    shown = str(inspect.signature(gramloom.run))
    assert "scratch: str | os.PathLike[str] | None = None" in shown
    assert "learning_rate: float = ..." in shown
    assert "Annotated" not in shown
    assert "encoding" not in inspect.signature(gramloom.infer).parameters


def test_an_editor_completes_a_setting_without_running_anything(tmp_path, monkeypatch):
    monkeypatch.setattr(jedi.settings, "cache_directory", tmp_path)
    script = jedi.Script(
        'import gramloom\ngramloom.run("a", "b", min_co',
        project=jedi.Project(write_stubs.ROOT),
        environment=jedi.InterpreterEnvironment(),
    )
    assert "min_count=" in [each.name for each in script.complete()]
    assert "min_count: int=5" in script.get_signatures()[0].to_string()


def test_a_default_that_is_shown_does_not_count_as_given(trained):
    given = gramloom.info(trained)
    assert sorted(given["dataset"]["given"]) == ["min_count", "sample"]
    assert given["model"]["given"] == ["dim", "epochs"]
