"""A study, and a process that is killed while it runs that study."""

import json
import signal
import sys

from scripted import weather

import optikit
from scripts.measure.soak import SPEND

METHODS = ["grips:edits=del+swap", "race", "optuna", "calibrate:fit=readout", "lora"]


def study(model, out, cache):
    options = dict(model=model, budget=60, score_size=10, test_size=10, seeds=3, cache=cache)
    return optikit.compare(weather(), METHODS, out=out, **options)


def killed(model, writes, delay):
    """It dies a little after the study has written or moved so many of its files."""

    def count(event, arguments):
        nonlocal writes
        if event in ("open", "os.rename") and "killed" in str(arguments[0]) and arguments[1] != "r":
            writes -= 1
            if not writes:
                signal.setitimer(signal.ITIMER_REAL, delay)  # Nothing handles it, so the process just ends.

    sys.addaudithook(count)
    study(model, "killed", True)


def print_resumed_and_undisturbed(model):
    studies = study(model, "killed", True), study(model, "undisturbed", False)
    print(
        json.dumps([[run.to_json() | dict.fromkeys([*SPEND, "folder"]) for run in runs] for runs in studies])
    )
