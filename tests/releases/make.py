"""Writes the folder of the installed version."""

import json
from contextlib import chdir
from importlib.metadata import version
from pathlib import Path

import tiny_models
from releases.interface import interface

import optikit

EXAMPLE = Path(optikit.__file__).parent / "tasks" / "example"
ROWS = ["My parcel is a week late.", "I was charged twice.", "I cannot log in.", "The lid came cracked."]
PROMPTS = """format = 1
tasks = [{ task = "messages.csv", instruction = "Read the message, think, and name the team for it." }]
model = "model"
budget = 64
score_size = 16
test_size = 12
smaller_budgets = [32]
methods = [
    "no-search",
    "calibrate",
    "calibrate:fit=readout",
    { method = "grips", name = "GrIPS", edits = "del+swap" },
    "race:fit=offsets",
    "example-search:shots=1",
    "finetune",
    "adapter:bottleneck=2",
    "prefix",
    "lora:rank=1",
    "head",
    "encoder:model=encoder",
]
"""
FUNCTIONS = """format = 1
tasks = ["mixed", "noisy"]
seeds = 2
budget = 10
methods = ["random", "optuna"]
"""


def answers(run):
    found = {"predictions": optikit.predict(run, ROWS, cache=False)}
    if run.weights:
        prompts = [run.prompt.render(row) for row in ROWS]
        found["logprobs"] = (
            optikit.load_trained(run.weights).label_logprobs(prompts, run.prompt.labels).tolist()
        )
    return found


def main():
    folder = Path(__file__).with_name(version("optikit"))
    folder.mkdir()
    with chdir(folder):
        Path("interface.txt").write_text("\n".join(sorted(set(interface()))) + "\n")
        lines = (EXAMPLE / "support_messages.csv").read_text().splitlines(keepends=True)
        Path("messages.csv").write_text("".join(lines[:1] + lines[1::7]))
        tiny_models.save("gpt2", Path("model"))
        tiny_models.save("bert", Path("encoder"))
        expected = {}
        for name, study in {"prompts": PROMPTS, "functions": FUNCTIONS}.items():
            Path(f"{name}.toml").write_text(study)
            assert all(run.finished for run in optikit.compare(f"{name}.toml", out=name, cache=False))
            Path(name, ".lock").unlink(missing_ok=True)
            expected[name] = json.loads(optikit.render(optikit.load_results(name), "json"))["tables"]
        for file in Path().rglob("trained.json"):  # It names a model's folder by its whole path.
            file.write_text(file.read_text().replace(f"{Path.cwd()}/", ""))
        expected["answers"] = {run.method_id: answers(run) for run in optikit.load_results("prompts")}
        Path("expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
