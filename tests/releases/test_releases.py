"""What a release let users write and store still works."""

import json
import shutil
from pathlib import Path

import pytest
from releases.interface import interface
from releases.make import answers

import optikit
from optikit.cli.arguments import ALL_FORMATS
from optikit.cli.main import main
from optikit.core.journal import open_journal

RELEASES = sorted(file.parent for file in Path(__file__).parent.glob("*/interface.txt"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def expected(request, tmp_path, monkeypatch):
    """It moves to a copy of the release's folder."""
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "release"))
    return json.loads(Path("expected.json").read_text())


def holds(new, old):
    """A later release may add fields, and another machine may move a number's last digits."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == (pytest.approx(old, abs=1e-3) if isinstance(old, float) else old)


def files():
    return {file: file.read_bytes() for file in Path().rglob("*") if file.is_file() and file.name != ".lock"}


def test_nothing_has_left_the_interface(expected):
    assert set(Path("interface.txt").read_text().splitlines()) - set(interface()) == set()


@pytest.mark.parametrize("study", ["prompts", "functions"])
def test_a_study_opens_whole_and_gives_its_tables(expected, study):
    results = optikit.load_results(study)
    assert len(results) == len(list(Path(study).rglob("result.json"))) > 0
    for run in results:
        stored = json.loads(Path(run.folder, "result.json").read_text())
        del stored["format"], stored["folder"]
        assert holds(json.loads(json.dumps(run.to_json())), stored)
    assert holds(json.loads(optikit.render(results, "json"))["tables"], expected[study])
    assert all(results[0].title in optikit.render(results, format) for format in ALL_FORMATS[1:])
    assert all(optikit.to_optuna(run).trials for run in results if run.queries and not run.weights)


def test_every_stored_result_predicts_as_it_did(expected):
    assert holds(
        {run.method_id: answers(run) for run in optikit.load_results("prompts")}, expected["answers"]
    )


@pytest.mark.parametrize("study", ["prompts", "functions"])
def test_its_study_file_finds_every_run_finished(expected, study):
    before = files()
    assert all(run.finished for run in optikit.compare(f"{study}.toml", out=study))
    assert files() == before


def test_its_journals_are_read_to_their_end(expected):
    searches = [file for file in Path().rglob("journal.jsonl") if not file.with_name("weights").exists()]
    assert searches
    for file in searches:
        start, *records = map(json.loads, file.read_text().splitlines())
        with open_journal(file, start["key"]) as journal:
            assert all(holds(journal.replay(record["event"], record["key"]), record) for record in records)


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("prompts/study.json", "report prompts"),
        ("prompts/study.json", "compare prompts.toml --out prompts"),
        ("prompts/runs/*/head/seed-0/result.json", "report prompts"),
        ("prompts/runs/*/head/seed-0/result.json", "compare prompts.toml --out prompts"),
        ("prompts/runs/*/head/seed-0/result.json", "export prompts/runs/messages/head/seed-0"),
        (
            "prompts/runs/*/grips*/seed-0/history.json",
            "compare prompts.toml --out prompts --smaller-budget 20",
        ),
        (
            "prompts/runs/*/head/*/weights/*/trained.json",
            "predict prompts/runs/messages/head/seed-0 messages.csv",
        ),
        ("functions.toml", "compare functions.toml --out functions"),
    ],
)
def test_a_newer_format_is_refused_and_left_alone(expected, capsys, file, command):
    [path] = Path().glob(file)
    path.write_text(
        path.read_text().replace('"format": 1', '"format": 99').replace("format = 1", "format = 99")
    )
    before = files()
    assert main(command.split()) == 2
    assert f"{path} has format 99" in capsys.readouterr().err
    assert files() == before
