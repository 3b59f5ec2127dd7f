"""What a release let users write and store still works."""

import json
import re
import shutil
from pathlib import Path

import pytest
from releases.interface import interface
from releases.make import (
    agent_outputs,
    answers,
    exports,
    program_outputs,
    search_a_front,
    search_an_agent,
    search_in_parallel,
    tell_batches,
)

import optikit
from optikit.cli.main import main
from optikit.cli.parser import ALL_FORMATS
from optikit.core.journal import Journal
from optikit.models.local.checkpoint import Checkpoint

RELEASES = sorted(file.parent for file in Path(__file__).parent.glob("*/interface.txt"))
STUDIES = [(release, file.stem) for release in RELEASES for file in sorted(release.glob("*.toml"))]

WITH_OLD_DEFAULTS = RELEASES[:2]
# CHANGELOG.md gives the upgrade step for each.
PROBE_FIELDS = "candidate_scores sensitivity gold_shares predicted_shares label_bias noise"
PROBE_FIELDS += " search_queries search_tokens search_minutes"
REMOVED = {
    "method race:revision",
    "command probe --paraphraser",
    "optikit.probe(paraphraser)",
    "optikit.probe(paraphraser) is optional",
    *(f"Probe field {name}" for name in PROBE_FIELDS.split()),
}


def has_old_defaults():
    return "version" not in json.loads(Path("expected.json").read_text())


def as_then(study):
    """The upgrade steps by which a study's runs are found, since 0.3.0 changed two defaults."""
    if not has_old_defaults():
        return {}
    metric = {"metric": "balanced_accuracy"}
    return {"prompts": metric | {"search_system": False}, "chat": metric}.get(study, {})


def is_race(run):
    """Its default moves change, so its old searches need not repeat."""
    return run.method.startswith("race")


def other_methods(study):
    return list({run.method: None for run in optikit.load_results(study) if not is_race(run)})


def named(value):
    return getattr(value, "name", value)


def each_of(studies):
    return pytest.mark.parametrize(("expected", "study"), studies, indirect=["expected"], ids=named)


with_applications = pytest.mark.parametrize(
    "expected", [release for release in RELEASES if (release / "app.py").exists()], indirect=True, ids=named
)


@pytest.fixture(params=RELEASES, ids=named)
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
    assert set(Path("interface.txt").read_text().splitlines()) - set(interface()) <= REMOVED


@each_of(STUDIES)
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


@with_applications
def test_a_chat_prompt_and_a_program_answer_and_export_as_they_did(expected):
    chats = {run.method_id: answers(run) | exports(run) for run in optikit.load_results("chat")}
    outputs = {run.method_id: [program_outputs(run), exports(run)] for run in optikit.load_results("program")}
    for run in optikit.load_results("chat"):
        if run.prompt.examples and has_old_defaults():  # Text would drop them, so its export is now refused.
            chats[run.method_id]["text"] = run.instruction
    for run in optikit.load_results("program"):
        if any(prompt.examples for prompt in run.program.prompts) and has_old_defaults():
            outputs[run.method_id][1]["text"] = run.prompts
    assert holds(chats, expected["chats"]) and holds(outputs, expected["outputs"])


@with_applications
def test_a_parallel_search_goes_on_under_a_larger_budget(expected):
    assert holds(optikit.load_result("parallel").best, expected["parallel"])
    [journal] = Path("parallel").rglob("journal.jsonl")
    before = journal.read_bytes()
    assert search_in_parallel(20).queries == 20 and journal.read_bytes().startswith(before)


@with_applications
def test_an_ask_and_tell_search_goes_on_with_its_pending_trials(expected):
    assert holds([[trial.id, trial.point] for trial in tell_batches(0).pending], expected["pending"])
    assert tell_batches(12).done


@pytest.mark.parametrize("expected", RELEASES[2:], indirect=True, ids=named)
def test_an_agent_gives_its_tools_rows_and_calls(expected):
    assert holds(json.loads(json.dumps(agent_outputs())), expected["agent"]) and search_an_agent().reused


@pytest.mark.parametrize("expected", RELEASES[2:], indirect=True, ids=named)
def test_a_front_opens_and_grows_under_a_larger_budget(expected):
    assert len(expected["front"]) > 1
    assert holds(json.loads(json.dumps(optikit.load_result("front").front)), expected["front"])
    [journal] = Path("front").rglob("journal.jsonl")
    before = journal.read_bytes()
    assert search_a_front(30).queries == 30 and journal.read_bytes().startswith(before)


@each_of(STUDIES)
def test_its_study_file_finds_every_run_finished(expected, study):
    before, methods = files(), other_methods(study)
    assert all(run.reused for run in optikit.compare(f"{study}.toml", methods, out=study, **as_then(study)))
    assert without_index(files()) == without_index(before)


def without_index(contents):
    return {
        file: content
        for file, content in contents.items()
        if file.name not in ("study.json", "arguments.json")
    }


@each_of(
    [
        (release, study)
        for release in WITH_OLD_DEFAULTS
        for study in ("prompts", "chat")
        if (release, study) in STUDIES
    ]
)
def test_where_a_default_has_changed_the_same_command_makes_a_new_run_beside_the_old(expected, study):
    before, old = without_index(files()), optikit.load_results(study)
    [new] = optikit.compare(f"{study}.toml", "no-search", out=study)
    assert (new.metric, new.reused) == ("macro_f1", False) and before.items() <= files().items()
    tables = optikit.summarise(optikit.load_results(study))
    assert [len(table.runs) for table in tables] == [len(old), 1]


@pytest.mark.parametrize("expected", WITH_OLD_DEFAULTS, indirect=True, ids=named)
def test_an_old_race_is_made_again_and_kept(expected):
    old = next(filter(is_race, optikit.load_results("prompts")))
    [new] = optikit.compare("prompts.toml", old.method, out="prompts", **as_then("prompts"))
    assert not new.reused and new.folder == old.folder
    assert optikit.load_result(f"{old.folder}.old-1").prompt == old.prompt


@pytest.fixture
def paid(expected, monkeypatch):
    """The number of examples in each request that a search really sends to the model or the function."""
    # A folder's revision comes from its files' times, which a checkout does not keep.
    identity = optikit.load_result("prompts/runs/messages/no-search/seed-0").provenance["model"]
    revisions, usual = expected.get("revisions", {}), re.search(r"@(\w+)", identity)[1]
    monkeypatch.setattr(Checkpoint, "revision", property(lambda self: revisions.get(self.name, usual)))
    sizes, append = [], Journal.append

    def spy(journal, event, **fields):
        # The search of one of a program's prompts has a journal with no file, and pays through the run's.
        sizes.extend([len(fields["examples"])] if event == "request" and journal._file else [])
        append(journal, event, **fields)

    monkeypatch.setattr(Journal, "append", spy)
    return sizes


def searches(study):
    return [run for run in optikit.load_results(study) if run.queries and not (run.weights or is_race(run))]


# Every search of a program plans by its budget, and so starts again under another.
@each_of([(release, study) for release, study in STUDIES if study != "program"])
def test_its_runs_resume_under_a_larger_budget_without_paying_again(paid, study):
    stopped = [run for run in searches(study) if run.stop_reason == "budget" and not run.planned_by_budget]
    assert len({run.method for run in stopped}) >= 2
    for method in dict.fromkeys(run.method for run in stopped):
        paid.clear()
        old = [run for run in stopped if run.method == method]
        new = optikit.compare(
            f"{study}.toml", method, out=study, cache=False, budget=2 * old[0].budget, **as_then(study)
        )
        assert sum(paid) == sum(run.queries for run in new) - sum(run.queries for run in old) > 0
    assert not list(Path(study).rglob("journal.old-*"))


@with_applications
@pytest.mark.parametrize("study", ["prompts", "chat", "program"])
def test_an_unfinished_race_goes_on_without_paying_again(paid, study):
    for old in filter(is_race, optikit.load_results(study)):
        journal = Path(old.folder, "journal.jsonl")
        Path(old.folder, "result.json").unlink()
        before = journal.read_bytes()
        paid.clear()
        [new] = optikit.compare(
            f"{study}.toml", old.method, out=study, cache=False, budget=3 * old.budget, **as_then(study)
        )
        assert new.finished and new.folder == old.folder and journal.read_bytes().startswith(before)
        assert sum(paid) == new.queries - old.queries and new.score >= old.score
        records = [x for x in map(json.loads, journal.read_text().splitlines()) if x["event"] == "request"]
        pairs = [(json.dumps(x["candidate"]), row) for x in records for row in x["examples"]]
        assert len(set(pairs)) == len(pairs)


@each_of(STUDIES)
def test_a_lost_result_is_made_again_from_its_journal_for_nothing(paid, study):
    old, methods = searches(study), other_methods(study)
    for run in old:
        Path(run.folder, "result.json").unlink()
    new = {
        run.folder: run
        for run in optikit.compare(f"{study}.toml", methods, out=study, cache=False, **as_then(study))
    }
    assert paid == [] and not list(Path(study).rglob("journal.old-*"))
    for run in old:
        fields = "queries", "instruction", "point", "stop_reason", "test_predictions"
        assert [getattr(new[run.folder], name) for name in fields] == [getattr(run, name) for name in fields]


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("prompts/study.json", "report prompts"),
        ("prompts/study.json", "compare prompts.toml --out prompts"),
        ("prompts/runs/*/head/seed-0/result.json", "report prompts"),
        (
            "prompts/runs/*/head/seed-0/result.json",
            "compare prompts.toml --out prompts AS_THEN",
        ),
        ("prompts/runs/*/head/seed-0/result.json", "export prompts/runs/messages/head/seed-0"),
        (
            "prompts/runs/*/grips*/seed-0/history.json",
            "compare prompts.toml --out prompts AS_THEN --smaller-budget 20",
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
    path.write_text(re.sub(r'("format":|format =) \d+', r"\1 99", path.read_text()))
    before = files()
    flags = "--metric balanced_accuracy --no-search-system" if has_old_defaults() else ""
    assert main(command.replace("AS_THEN", flags).split()) == 2
    assert f"{path} has format 99" in capsys.readouterr().err
    assert files() == before
