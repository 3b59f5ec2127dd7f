import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from numeric import Numbers, play, timeless, wander

from optikit.core.errors import InputError


def records(journal):
    return [json.loads(line) for line in journal.read_text().splitlines()]


def steps(journal):
    return [(record["event"], record["key"], record.get("answer")) for record in records(journal)]


def check_cut(journal, whole, at, undisturbed, budget, seed):
    journal.write_bytes(whole[:at])
    kept = [json.loads(line) for line in whole[: whole.rfind(b"\n", 0, at) + 1].splitlines()]
    evaluator = Numbers()
    resumed = play(wander, budget, evaluator, seed=seed, journal=journal)
    assert timeless(resumed) == timeless(undisturbed)
    assert len(evaluator.pairs) == undisturbed.spent.queries - sum(len(r.get("examples", [])) for r in kept)
    assert list(journal.parent.iterdir()) == [journal]


def test_a_journal_cut_at_every_byte_resumes_to_the_same_result(tmp_path):
    journal = tmp_path / "journal.jsonl"
    undisturbed = play(wander, 9, journal=journal)
    whole, expected = journal.read_bytes(), steps(journal)
    assert {event for event, _, _ in expected} == {"start", "ask", "request", "recommend"}
    for at in range(len(whole) + 1):
        check_cut(journal, whole, at, undisturbed, 9, 0)
        assert steps(journal) == expected


@given(st.integers(0, 1000), st.integers(0, 80), st.lists(st.floats(0, 1), min_size=1, max_size=3))
def test_any_run_cut_anywhere_again_and_again_resumes_to_the_same_result(seed, budget, cuts):
    with tempfile.TemporaryDirectory() as folder:
        journal = Path(folder) / "journal.jsonl"
        undisturbed = play(wander, budget, seed=seed, journal=journal)
        for share in cuts:
            whole = journal.read_bytes()
            check_cut(journal, whole, int(share * len(whole)), undisturbed, budget, seed)


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_killed_process_pays_twice_only_for_the_request_in_flight(tmp_path):
    journal = tmp_path / "journal.jsonl"
    program = """
import pathlib, sys, time
from numeric import Numbers, play, wander

class Hanging(Numbers):
    def outputs(self, candidate, examples):
        if len(self.pairs) >= 30:
            print(len(self.pairs), flush=True)
            time.sleep(60)
        return super().outputs(candidate, examples)

play(wander, 70, Hanging(), journal=pathlib.Path(sys.argv[1]))
"""
    with subprocess.Popen(
        [sys.executable, "-c", program, journal], cwd=Path(__file__).parents[1], stdout=subprocess.PIPE
    ) as child:
        paid = int(child.stdout.readline())
        child.send_signal(signal.SIGKILL)
    assert child.returncode == -signal.SIGKILL

    evaluator = Numbers()
    resumed = play(wander, 70, evaluator, journal=journal)
    assert timeless(resumed) == timeless(play(wander, 70))
    assert paid + len(evaluator.pairs) == resumed.spent.queries


def test_a_larger_budget_carries_on(tmp_path):
    journal, evaluator = tmp_path / "journal.jsonl", Numbers()
    first = play(wander, 21, journal=journal)
    more = play(wander, 60, evaluator, journal=journal)
    assert timeless(more) == timeless(play(wander, 60))
    assert len(evaluator.pairs) == more.spent.queries - first.spent.queries


def test_a_smaller_budget_holds_during_replay_and_loses_nothing(tmp_path):
    journal = tmp_path / "journal.jsonl"
    play(wander, 60, journal=journal)
    whole = journal.read_bytes()
    assert timeless(play(wander, 21, journal=journal)) == timeless(play(wander, 21))
    assert journal.read_bytes() == whole


def ask_for(*candidates):
    return lambda run: run.evaluate(candidates) and None


def plan(run):
    run.evaluate([run.remaining])


def train(run):
    run.charge(3)


@pytest.mark.parametrize(
    ("before", "after", "why"),
    [
        ({"body": ask_for(1, 2)}, {"body": ask_for(1, 3)}, "no longer makes the 'request' step"),
        ({"body": ask_for(1, 2)}, {"body": ask_for(1)}, "ends before its journal"),
        ({"body": ask_for(1)}, {"body": ask_for(1), "evaluator": Numbers(identity="new")}, "the model"),
        ({"body": ask_for(1)}, {"body": ask_for(1), "examples": 3}, "the examples"),
        ({"body": plan, "budget": 10}, {"body": plan, "budget": 20}, "makes the 'plan' step"),
        ({"body": train}, {"body": train}, "training was cut short"),
    ],
)
def test_a_run_that_departs_starts_again_keeps_its_journal_and_says_why(tmp_path, caplog, before, after, why):
    journal = tmp_path / "journal.jsonl"
    play(**before, journal=journal)
    old = journal.read_bytes()
    assert timeless(play(**after, journal=journal)) == timeless(play(**after))
    assert (tmp_path / "journal.old-1.jsonl").read_bytes() == old
    assert why in caplog.text


@pytest.mark.parametrize("damage", [(b'"answer": [', b'"answer": [9'), (b'"request"', b"\xff\x00")])
def test_a_damaged_record_is_never_believed(tmp_path, caplog, damage):
    journal = tmp_path / "journal.jsonl"
    undisturbed = play(ask_for(1, 2), journal=journal)
    journal.write_bytes(journal.read_bytes().replace(*damage, 1))
    assert timeless(play(ask_for(1, 2), journal=journal)) == timeless(undisturbed)
    assert "line 2 of its journal is damaged" in caplog.text


def test_a_newer_format_is_refused_and_left_alone(tmp_path):
    journal = tmp_path / "journal.jsonl"
    journal.write_text('{"event": "start", "format": 99}\n{"torn')
    with pytest.raises(InputError, match="Upgrade optikit"):
        play(wander, journal=journal)
    assert journal.read_text().endswith("torn")
