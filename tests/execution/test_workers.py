"""Real processes and a real Dask cluster, on loopback. The model is tiny, and real too."""

import json
import os
import signal
import subprocess
import sys
import time

import forks
import pytest
from clusters import alive, dask, until
from scripted import INSTRUCTION, weather

import optikit
from optikit import InputError
from optikit.cli.main import main
from optikit.study.workers import cluster
from scripts.measure.soak import SPEND

PLUG_IN = '''
import os, signal, time
from pathlib import Path
import optikit

class Steps(optikit.SpaceMethod):
    """Random search, which obeys the orders that a test leaves for its third step."""

    orders: Path

    def search(self, run):
        for step in range(6):
            run.score(run.space.sample(run.rng))
            if step == 2:
                self.obey(run)

    def obey(self, run):
        time.sleep(0.3)
        run.score(run.start)
        time.sleep(0.3)
        for order in self.orders.glob(f"*-{run.seed}"):
            if order.name.startswith("hang"):
                order.rename(order.with_name(f"pid.{os.getpid()}"))
                while True:
                    time.sleep(0.2)
                    run.score(run.start)
            if order.name.startswith("die-once"):
                order.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
'''


@pytest.fixture(scope="module")
def home(tmp_path_factory, tiny):
    home = tmp_path_factory.mktemp("study")
    (home / "orders").mkdir()
    (home / "steps.py").write_text(PLUG_IN)
    (home / "rewrite.txt").write_text("Is the weather good or bad?")
    (home / "notes.csv").write_text("\n".join(["text,label", *map(",".join, weather().examples)]))
    (home / "study.toml").write_text(
        f"""
        tasks = [{{ task = "notes.csv", instruction = "{INSTRUCTION}" }}]
        model = '{tiny("gpt2")}'
        seeds = 2
        budget = 95
        score_size = 10
        test_size = 20
        smaller_budgets = 30
        methods = [
            {{ method = "steps.py:Steps", orders = '{home / "orders"}', level = "word" }},
            "grips:edits=del+swap",
            "manual:files=rewrite.txt",
            "finetune:batch_size=4",
        ]
        """
    )
    return home


def start(home, out, *flags):
    command = [
        "compare",
        "study.toml",
        "--no-cache",
        "--details",
        "--format",
        "json",
        "--out",
        str(out),
        *flags,
    ]
    return forks.start(main, command, folder=home, output=out)


def finish(home, out, *flags):
    process = start(home, out, *flags)
    process.join(timeout=600)
    err = out.with_suffix(".err").read_text()
    assert process.exitcode == 0, err
    unsteady = dict.fromkeys([*SPEND, "folder"])
    return [run | unsteady for run in json.loads(out.with_suffix(".out").read_text())["runs"]], err


@pytest.fixture(scope="module")
def serial(home):
    runs, _ = finish(home, home / "serial")
    assert all(run["test_value"] is not None for run in runs) and runs[-1]["prompt"]["weights"]
    return runs


@pytest.fixture(params=["workers", "cluster"])
def flags(request, tmp_path):
    if request.param == "workers":
        yield ["--workers", "2"]
    else:
        with dask(tmp_path / "dask", 2) as address:
            yield ["--cluster", address]


def test_workers_give_the_serial_results_though_the_main_process_and_then_a_worker_are_killed(
    home, serial, flags, tmp_path
):
    orders, out = home / "orders", tmp_path / "out"
    (orders / "hang-0").touch()
    first = start(home, out, *flags)
    [mark] = until(lambda: list(orders.glob("pid.*")))
    [journal] = until(lambda: list(out.glob("runs/*/Steps*/seed-0/journal.jsonl")))
    until(lambda: journal.read_text().count("\n") >= 5)
    with pytest.raises(InputError, match="Another command is using"):
        optikit.compare("sphere", out=out)
    first.kill()
    first.join()
    until(lambda: not alive(mark.suffix[1:]))
    mark.unlink()
    paid = journal.read_text()

    (orders / "die-once-0").touch()
    runs, err = finish(home, out, *flags)
    assert runs == serial and "A worker died" in err and "queries  score" in err
    assert journal.read_text().startswith(paid)
    trained = optikit.load_results(out)[-1]
    assert optikit.load_trained(trained.weights).label_logprobs(["sun"], ["bad", "good"]).shape == (1, 2)


def test_a_run_that_kills_every_worker_fails_and_the_rest_go_on(home, flags, tmp_path, monkeypatch):
    (tmp_path / "die-0").touch()
    monkeypatch.chdir(home)
    (tmp_path / "fatal.py").write_text(PLUG_IN.replace("run.score(run.start)", "pass"))
    options = {"workers": 2} if flags[0] == "--workers" else {"cluster": flags[1]}
    methods = [f"{tmp_path / 'fatal.py'}:Steps:orders={tmp_path}", "random"]
    fatal, fine = optikit.compare("sphere", methods, budget=20, **options)
    assert (fatal.stop_reason, fine.stop_reason) == ("failed", "budget") and "workers died" in fatal.message


def test_a_run_whose_dask_worker_dies_resumes_on_another_from_the_journal_that_came_back(tmp_path, caplog):
    def function(x):
        with (tmp_path / "calls").open("a") as calls:
            print(x, file=calls)
        time.sleep(0.15)  # So that each call's progress is sent, with its line of the journal.
        if (tmp_path / "calls").read_text().count("\n") == 4:
            until(lambda: next(tmp_path.glob("out/**/journal.jsonl")).read_text().count('"request"') >= 3)
            os.kill(os.getppid(), signal.SIGKILL)
            time.sleep(600)
        return x

    task = optikit.FunctionTask("line", function, optikit.Float(0, 1))
    with dask(tmp_path / "dask", 2) as address:
        [run] = optikit.compare(task, "random", budget=6, cluster=address, out=tmp_path / "out")
    calls = (tmp_path / "calls").read_text().split()
    assert (run.queries, len(set(calls)), len(calls)) == (6, 6, 7) and "A worker died" in caplog.text


def test_a_function_and_a_class_from_a_script_run_on_workers(tmp_path):
    (tmp_path / "script.py").write_text(
        "import optikit, os\n"
        "class Once(optikit.Method):\n"
        "    def search(self, run): run.score(run.start); run.figures['pid'] = os.getpid()\n"
        "task = optikit.FunctionTask('f', lambda x: x * x, optikit.Float(1, 2))\n"
        "runs = optikit.compare(task, Once, seeds=6, workers=2)\n"
        "assert all(run.value == run.best ** 2 for run in runs)\n"
        "print(len({run.figures['pid'] for run in runs} - {os.getpid()}))\n"
    )
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("2\n", "")


def test_a_cluster_with_no_worker_or_no_scheduler_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "WAIT_SECONDS", 0.5)
    with dask(tmp_path / "dask", 0) as address, pytest.raises(OSError, match="dask worker"):
        optikit.compare("sphere", "random", cluster=address)
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.5)
    with pytest.raises(InputError, match="No Dask scheduler answers"):
        optikit.compare("sphere", "random", cluster=address)
