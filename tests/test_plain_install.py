"""What works with no extra. `make test-plain` runs it on the wheel, in an environment without torch."""

import shutil
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

import pandas
import pytest
from scripted import INSTRUCTION, weather

import optikit
from optikit.benchmarks.mock_server import MODEL, MockServer
from optikit.cli.main import main

pytestmark = pytest.mark.skipif(find_spec("torch") is not None, reason="`make test-plain` runs it")

SIZES = dict(budget=120, score_size=10, test_size=20)
ROWS = pandas.DataFrame([(x.input, x.label) for x in weather().examples], columns=["text", "label"])
ON_ROWS = ["rows.csv", "--instruction", INSTRUCTION]


def answer(prompt):
    """Always says good until `weather` leaves the instruction."""
    if "other ways" in prompt:
        return "1. look at it\n2. see it"
    if "<rule>" in prompt:
        return "<rule>Rain is bad.</rule>"
    return "good" if "sun" in prompt.rpartition("input:")[2] or "weather" in prompt else "bad"


def function(prompts):
    return [answer(prompt) for prompt in prompts]


@pytest.fixture(autouse=True)
def rows_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ROWS.to_csv("rows.csv", index=False)


@pytest.fixture
def server():
    with MockServer(lambda prompt: {answer(prompt): 1.0}) as running:
        yield running


def test_the_wheel_holds_its_data_and_no_measuring_script():
    files = {file.as_posix() for file in metadata.files("optikit")}
    scripts = {Path(file).stem for file in files if Path(file).match("optikit/benchmarks/*.py")}
    assert scripts == {"__init__", "bbob", "extracts", "functions", "mock_server"}
    for group in "methods", "suites", "functions", "catalogues":
        for entry in metadata.entry_points(group=f"optikit.{group}"):
            found = entry.load()
            assert not isinstance(found, Path) or found.is_file()


@pytest.mark.parametrize("method", ["race", "grips", "opro", "example-search", "shorten", "retrieve"])
def test_a_served_search(server, method):
    result = optikit.optimize(weather(), method, model=MODEL, base_url=server.url, **SIZES)
    assert result.finished and result.queries and server.answered


@pytest.mark.parametrize("method", ["grips", "race"])
def test_a_search_on_a_function(method):
    result = optikit.optimize(weather(), method, model=function, **SIZES)
    assert result.finished and result.helper_calls


def test_minimize():
    result = optikit.minimize(lambda x: (x - 1) ** 2, optikit.Float(-5, 5), budget=30)
    assert result.best == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("file", ["rows.csv", "rows.xlsx", "rows.parquet", "rows.jsonl"])
def test_each_file_format_is_inspected(file):
    ROWS.to_excel("rows.xlsx", index=False)
    ROWS.to_parquet("rows.parquet")
    ROWS.to_json("rows.jsonl", orient="records", lines=True)
    assert main(["inspect", file, "--instruction", INSTRUCTION]) == 0


def test_the_commands_that_follow_a_search(server):
    served = ["--model", MODEL, "--base-url", server.url]
    assert main(["probe", *ON_ROWS, *served, "--score-size", "10"]) == 0
    assert main(["optimize", *ON_ROWS, *served, "--budget", "120", "--score-size", "10", "--out", "run"]) == 0
    assert main(["predict", "run", "rows.csv", "--base-url", server.url]) == 0
    assert main(["export", "run"]) == 0


@pytest.mark.parametrize("options", [[], ["--format", "html"], ["--plots", "plots"]])
def test_a_study_of_local_models_is_reported(options):
    shutil.copytree(Path(__file__).parent / "releases/0.2.0/prompts", "study")
    assert main(["report", "study", *options]) == 0


@pytest.mark.parametrize(
    "method",
    [
        None,
        "embedding",
        "encoder",
        "race:encoder=some/encoder",
        "grips:paraphraser=some/model",
        "opro:proposer=some/model",
    ],
)
def test_anything_local_gives_one_line_with_the_command_before_a_row_is_paid_for(server, method, capsys):
    choice = ["--method", method, "--model", MODEL, "--base-url", server.url] if method else []
    assert main(["optimize", *ON_ROWS, *choice]) == 2
    shown = capsys.readouterr().err
    [line] = [line for line in shown.splitlines() if "extra" in line]
    assert "Traceback" not in shown
    assert "needs the extra local" in line and line.endswith("[local]'")
    assert not any("input:" in str(request) for request in server.requests)
