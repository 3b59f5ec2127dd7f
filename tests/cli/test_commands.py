import io
import json
import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pytest

from optikit.cli.main import main
from optikit.models.local.checkpoint import Checkpoint
from optikit.models.local.model import LocalModel
from scripts.measure.soak import SPEND

INSTRUCTION = "Read the message. Think about the parcel. Say if it is urgent. Answer Yes or No."
ROWS = [f"parcel {n} is {'late,Yes' if n % 2 else 'fine,No'}" for n in range(80)]
GRIPS = "grips:edits=del+swap,patience=9"
SIZES = ["--score-size", 10, "--test-size", 12]
BOTH = ["--method", GRIPS, "--method", "no-search"]


class Shown(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def runs(self):
        return json.loads(self.out)["runs"]


def write_task(name, rows):
    Path(name).write_text("\n".join(["text,label", *rows]), encoding="utf-8")


@pytest.fixture
def optikit(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in "FORCE_COLOR", "TTY_COMPATIBLE", "NO_COLOR":
        monkeypatch.delenv(name, raising=False)
    write_task("parcels.csv", ROWS)

    def command(*arguments):
        capsys.readouterr()
        return Shown(main(list(map(str, arguments))), *capsys.readouterr())

    return command


@pytest.fixture
def small(tiny):
    return ["parcels.csv", "--instruction", INSTRUCTION, "--model", tiny("gpt2"), "--budget", 65, *SIZES]


def break_model(monkeypatch, error, at_call):
    real, calls = LocalModel.compute, []

    def compute(*arguments):
        calls.append(arguments)
        if len(calls) == at_call:
            raise error
        return real(*arguments)

    monkeypatch.setattr(LocalModel, "compute", compute)
    return calls


def test_json_of_optimize_and_compare(optikit, small, tiny):
    [alone] = optikit("optimize", *small, "--method", GRIPS, "--format", "json").runs
    runs = optikit("compare", *small, *BOTH, "--method", "manual", "--seeds", 2, "--format", "json").runs
    assert [(run["method"], run["seed"], run["queries"], run["stop_reason"]) for run in runs] == [
        (method, seed, *end)
        for method, end in {GRIPS: (60, "budget"), "no-search": (0, "done"), "manual": (0, "refused")}.items()
        for seed in (0, 1)
    ]
    shared = dict(task="parcels", model=str(tiny("gpt2")), budget=65, metric="macro_f1")
    assert all(shared.items() <= run.items() for run in [alone, *runs])
    assert runs[2]["instruction"] == INSTRUCTION and runs[4]["instruction"] is None
    assert alone["instruction"] == runs[0]["instruction"]
    for field in "score", "test_value", "test_accuracy", "test_balanced_accuracy":
        assert 1 < alone[field] == runs[0][field] <= 100 and runs[4][field] is None


def test_inspect_counts_rows_as_read_with_no_instruction(optikit):
    write_task("parcels.csv", ROWS + ROWS[:3])
    found = json.loads(optikit("inspect", "parcels.csv", "--format", "json").out)
    assert (found["rows"], found["distinct_rows"], found["labels"]) == (83, 80, {"No": 42, "Yes": 41})


def test_methods_lists_options_and_defaults(optikit):
    methods = {m["name"]: m for m in json.loads(optikit("methods", "--format", "json").out)["methods"]}
    options = {option["name"]: option for option in methods["grips"]["options"]}
    assert (options["beam"]["default"], options["edits"]["choices"]) == (1, ["del", "swap", "par", "add"])
    text = optikit("methods").out
    assert set(methods) <= set(text.splitlines())
    assert re.search(r"^  edits +The kinds .* Default: del\+swap\+par\+add$", text, re.MULTILINE)


BAD = {
    "optimize absent.csv": "absent.csv",
    "compare absent.toml": "absent.toml",
    "inspect absent.csv": "absent.csv",
    "optimize parcels.csv --instruction-file absent.txt": "absent.txt",
    "optimize TASK --input-column txet": "Did you mean 'text'",
    "optimize TASK --label-column lable": "Did you mean 'label'",
    "optimize TASK --method grisp": "Did you mean 'grips'",
    "optimize TASK --method=": "no method ''",
    "compare TASK --method no-search --method grips:baem=2": "Did you mean 'beam'",
    "optimize TASK --method grips:beam=0": "greater than 0",
    "optimize TASK --method grips --method manual": "once",
    "compare TASK --method grips --method grips:beam=1": "given twice",
    "optimize TASK --method no-search:shots=90": "Lower shots",
    "optimize TASK --method manual": "no rewrite",
    "optimize TASK --model ./empty": "does not load",
    "probe TASK --model ./empty": "does not load",
    "optimize TASK --dtype float7": "float32",
    "optimize one.csv --instruction Sort.": "only one label",
    "optimize parcels.csv --instruction=": "instruction is empty",
    "optimize parcels.csv --instruction-file blank.txt": "blank.txt is empty",
    "optimize parcels.csv": "no instruction",
    "probe parcels.csv": "no instruction",
    "optimize TASK --budget 19": "too small for one step",
    "probe TASK --budget 9": "too small for one step",
    "optimize TASK --budget -1": "from 0 up",
    "optimize TASK --seeds 0": "no seed",
    "optimize TASK --out parcels.csv": "--out",
    "optimize TASK --out taken": "another --out",
    "optimize TASK --bugdet 9": "--help",
    "optimize quick8": "Use compare",
    "compare TASK --baseline grisp": "Did you mean 'grips'",
    "compare TASK --workers 0": "from 1 to",
    "compare TASK --workers 2 --cluster 127.0.0.1:1": "not both",
    "compare TASK --plots parcels.csv": "a folder",
    "compare TASK --dry-run --format html": "table or json",
}


@pytest.mark.parametrize("line", BAD)
def test_bad_input_is_one_line_before_any_weights_load(optikit, tiny, monkeypatch, line):
    monkeypatch.setattr(Checkpoint, "network", property(lambda _: pytest.fail("Weights were loaded.")))
    write_task("one.csv", ROWS[::2])
    Path("blank.txt").write_text(" \n")
    Path("empty").mkdir()
    Path("taken/runs").mkdir(parents=True)
    command, task, *flags = line.split()
    # At the default sizes this task has warnings, which must not come before the mistake.
    task = ["parcels.csv", "--instruction", INSTRUCTION] if task == "TASK" else [task]
    model = [] if command == "inspect" else ["--model", tiny("gpt2")]
    status, out, err = optikit(command, *task, *model, *flags)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert err.startswith("optikit: ") and BAD[line] in err
    assert not Path("optikit-runs").exists()


def test_a_tasks_warnings_go_to_standard_error(optikit, small):
    status, out, err = optikit("evaluate", *small, "--test-size", 300)
    assert status == 0 and "not 300" in err and "not 300" not in out


def test_a_failed_run_exits_1_and_the_others_run(optikit, small, monkeypatch):
    break_model(monkeypatch, RuntimeError("out of memory"), at_call=2)
    status, out, _ = optikit("compare", *small, *BOTH)
    assert status == 1 and "RuntimeError: out of memory" in out
    assert re.search(r"patience=9 +failed", out) and re.search(r"no-search +\d+\.\d", out)
    assert optikit("compare", *small, *BOTH).status == 0


def test_a_refused_cell_says_so_and_its_row_has_no_mean(optikit, small):
    write_task("letters.csv", ROWS)
    Path("rewrites").mkdir()
    Path("rewrites/letters.txt").write_text("Is it late?")
    status, out, _ = optikit("compare", "letters.csv", *small, "--method", "manual:files=rewrites", *BOTH)
    assert status == 0 and re.search(r"manual:files=rewrites +▸?\d+\.\d +refused +- ", out)
    assert "on parcels: refused. There is no rewrite" in out


def test_ctrl_c_shows_the_best_so_far_and_the_same_command_resumes(optikit, small, monkeypatch):
    command = ["optimize", *small, "--method", GRIPS, "--no-cache", "--format", "json"]
    [undisturbed] = optikit(*command, "--out", "undisturbed").runs
    [so_far] = optikit(*command, "--out", "short", "--budget", 30).runs
    calls = break_model(monkeypatch, KeyboardInterrupt(), at_call=4)
    status, out, err = optikit(*command)
    [folder] = Path("optikit-runs").iterdir()
    assert (status, out) == (130, "")
    assert "after 30 queries. The best so far" in err and so_far["instruction"] in err
    assert f"To resume from {folder}, run the same command again." in err
    [resumed] = optikit(*command).runs
    assert resumed | (apart := dict.fromkeys([*SPEND, "folder"])) == undisturbed | apart
    # Six requests, and the one in flight again.
    assert sum(len(prompts) == 10 for _, prompts, _ in calls) == 6 + 1


@pytest.mark.parametrize("terminal", [False, True])
@pytest.mark.parametrize("command", ["optimize", "compare", "evaluate", "probe", "inspect"])
def test_users_text_stays_text_and_a_pipe_is_plain(optikit, tiny, monkeypatch, command, terminal):
    odd = "[red]:smile:\x1b[5m"
    write_task(f"{odd}.csv", [row.replace("Yes", f"[/b]{odd}") for row in ROWS])
    model = ["--model", tiny("gpt2"), "--budget", 65]
    flags = {
        "optimize": [*model, "--method", GRIPS, "--seeds", 2],
        "compare": [*model, *BOTH, "--method", "manual"],
        "evaluate": model,
        "probe": [*model, "--encoder", tiny("bert")],
        "inspect": [],
    }[command]
    if terminal:
        for name, value in dict(FORCE_COLOR="1", TERM="xterm", COLUMNS="200").items():
            monkeypatch.setenv(name, value)
    status, out, err = optikit(
        command, f"{odd}.csv", "--instruction", f"Read [/i] {odd}. Be brief.", *SIZES, *flags
    )
    assert status == 0 and r"[red]:smile:\x1b[5m" in out and "\x1b[5m" not in out + err
    assert ("\x1b" in out + err) == terminal
    assert terminal or not re.search(r" $", out + err, re.MULTILINE)


def test_an_error_shows_an_escape_as_text(optikit):
    assert r"a\x1b[5m" in optikit("inspect", "a\x1b[5m.csv").err


def test_a_pipe_that_cannot_carry_a_character_still_gets_the_report(optikit, monkeypatch):
    pipe = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    monkeypatch.setattr(sys, "stdout", pipe)
    assert main(["inspect", "parcels.csv", "--instruction", "Café?"]) == 0
    assert rb"Caf\xe9?" in pipe.buffer.getvalue()


def test_the_report_shows_a_methods_changes_whatever_its_steps_are(optikit, small, monkeypatch):
    def search(self, run):
        better = replace(run.problem.start, instruction=INSTRUCTION.replace("urgent", "late"))
        run.recommend(better, 1.0, [{"edit": "par", "phrase": "urgent", "with": "late"}, "by another rule"])

    monkeypatch.setattr("optikit.baselines.no_search.NoSearch.search", search)
    status, out, _ = optikit("optimize", *small, "--method", "no-search")
    assert status == 0 and "it is [-urgent-]{+late+}." in out
    assert "1.  par 'urgent' -> 'late'\n2.  by another rule\n" in out
    assert re.search(r"Test accuracy +[\d.]+ -> [\d.]+ \([+-]", out)
    assert "it is late." in Path(re.search(r"The prompt is in (.+)", out)[1]).read_text()


def test_report_prints_what_compare_did_with_no_model_or_data(optikit, small, monkeypatch):
    command = ["compare", *small, *BOTH, "--seeds", 2, "--out", "study"]
    shown = {
        format: optikit(*command, "--format", format).out for format in ("table", "csv", "json", "latex")
    }
    Path("parcels.csv").unlink()
    monkeypatch.setattr(Checkpoint, "__init__", lambda *_: pytest.fail("A model was named."))
    assert {format: optikit("report", "study", "--format", format).out for format in shown} == shown
    status, out, _ = optikit(
        "report", "study", "--details", "--baseline", GRIPS, "--significance-test=bootstrap", "--plots=plots"
    )
    assert status == 0 and f"Gain over {GRIPS}" in out and "Paired bootstrap" in out
    assert Path("plots/gains.png").exists() and optikit("report", "absent").status == 2


def test_a_dry_run_of_optimize_says_what_has_no_bound(optikit, small):
    command = "optimize", *small, "--method", GRIPS, "--dry-run"
    assert re.search(r"Search tokens +no bound .*--max-tokens", optikit(*command).out)
    assert re.search(r"Search tokens +7,000 ", optikit(*command, "--max-tokens", 7000).out)
    [run] = optikit(*command, "--format", "json").runs
    assert run["tokens"] is None and run["typical_tokens"] > 0 and not Path("optikit-runs").exists()


def test_flags_override_a_study_file_and_a_dry_run_runs_nothing(optikit, tiny):
    write_task("letters.csv", ROWS)
    Path("s.toml").write_text(
        'tasks = "absent.csv"\nmodel = ["absent/model"]\nbudget = 9\nseeds = 2\nscore_size = 10'
    )
    models = ["--model", tiny("gpt2"), "--model", tiny("t5")]
    command = ["compare", "s.toml", "--task", "letters.csv", "--instruction", INSTRUCTION, *models, *BOTH]
    command += ["--budget", 35, "--test-size", 12]
    planned = optikit(*command, "--dry-run", "--format", "json").runs
    assert [run["queries"] for run in planned] == [35, 35, 0, 0] * 2 and all(
        run["seconds"] for run in planned
    )
    assert "8 of 8" in optikit(*command, "--dry-run").out and not Path("optikit-runs").exists()
    runs = optikit(*command, "--format", "json").runs
    assert [run["model"] for run in runs] == [str(tiny("gpt2"))] * 4 + [str(tiny("t5"))] * 4
    assert "0 of 8" in optikit(*command, "--dry-run").out


def test_inspect_lists_phrases_in_json_or_when_asked(optikit):
    flags = "inspect", "parcels.csv", "--instruction", "First, read the note."
    assert "Phrases" not in optikit(*flags).out and "Phrases" in optikit(*flags, "--phrases").out
    assert json.loads(optikit(*flags, "--format", "json").out)["phrases"] == ["First", "read the note"]
