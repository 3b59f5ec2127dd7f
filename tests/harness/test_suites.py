import tomllib
from pathlib import Path

import pytest

from optikit import baselines, benchmarks
from optikit.core.errors import InputError
from optikit.harness.suites import expand_suites

PAPER8 = ["task019", "task021", "task022", "task050", "task069", "task137", "task139", "task195"]
QUICK8 = ["task050", "task109", "task195", "task363", "task429", "task517", "task575", "task843"]


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    """Registers suites as a third party would."""
    info = tmp_path / "site" / "toy-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: toy\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[optikit.suites]\n"
        "paper8 = optikit.benchmarks:PAPER8\n"
        "quick8 = optikit.benchmarks:QUICK8\n"
        "theirs = optikit.benchmarks:QUICK8\n"
    )
    monkeypatch.syspath_prepend(info.parent)
    monkeypatch.chdir(tmp_path)


def test_installed_suites_become_their_tasks():
    assert expand_suites(["a.csv", "paper8", "other"]) == ["a.csv", *PAPER8, "other"]
    assert expand_suites(["quick8"]) == expand_suites(["theirs"]) == QUICK8


def test_repeats_are_dropped_however_they_are_spelled():
    assert expand_suites(["paper8", "quick8", "19"]) == list(dict.fromkeys(PAPER8 + QUICK8))
    assert expand_suites(["./a.csv", "a.csv", "b/a.csv"]) == ["./a.csv", "b/a.csv"]


def test_paths_are_relative_to_the_suite_file(tmp_path):
    absolute = str(tmp_path / "c.csv")
    Path("study").mkdir()
    Path("study/mine.toml").write_text(f"tasks = ['task109', 'a.csv', '../b.csv', '{absolute}']")
    assert expand_suites(["study/mine.toml"]) == ["task109", "study/a.csv", "study/../b.csv", absolute]


def test_a_byte_order_mark_is_ignored():
    Path("mine.toml").write_text('tasks = ["109"]', encoding="utf-8-sig")
    assert expand_suites(["mine.toml"]) == ["109"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot be read"),
        (b"tasks = [", "not valid TOML"),
        (b"\xff\xfe", "not UTF-8"),
        (b'task = ["109"]', "Did you mean 'tasks'?"),
        (b'description = "Nothing"', "needs a list"),
        (b"tasks = []", "needs a list"),
        (b'tasks = "109"', "needs a list"),
        (b"tasks = [109]", "needs a list"),
    ],
)
def test_a_bad_file_is_refused_in_one_line(content, message):
    if content is not None:
        Path("mine.toml").write_bytes(content)
    with pytest.raises(InputError) as caught:
        expand_suites(["mine.toml"])
    (line,) = str(caught.value).splitlines()
    assert message in line and "mine.toml" in line


@pytest.mark.parametrize("task", sorted({*PAPER8, *QUICK8}))
def test_every_shipped_task_has_a_download_and_a_rewrite(task):
    sources = tomllib.loads(benchmarks.CATALOGUE.read_text())["sources"]
    (file,) = [file for source in sources for file in source["sha256"] if file.startswith(f"{task}_")]
    assert (Path(baselines.__file__).parent / "rewrites" / file).with_suffix(".txt").read_text().strip()
