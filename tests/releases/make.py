"""Writes the folder of the installed version."""

import json
import runpy
import shutil
from contextlib import chdir, suppress
from importlib.metadata import version
from pathlib import Path

import tiny_models
from releases.interface import interface

import optikit
from optikit.models.local.checkpoint import Checkpoint

EXAMPLE = Path(optikit.__file__).parent / "data" / "example"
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
    "calibrate:fit=states",
    "calibrate:fit=states,depth=0.5,encoder=encoder",
    "embedding:model=encoder",
    "retrieve:encoder=encoder",
    "race",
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
methods = ["random", "optuna", "auto"]
"""
CHAT = """format = 1
tasks = ["messages.csv"]
system = "# {{shop}}\\n\\n- Read it, and think.\\n- Name the team."
var = { shop = "Acme" }
model = "model"
budget = 64
score_size = 16
test_size = 12
methods = ["no-search", "grips:edits=del+swap", "example-search:shots=1", "race:fit=none"]
"""
PROGRAM = """format = 1
tasks = ["app.py:task"]
model = "app.py:reply"
budget = 96
score_size = 16
test_size = 12
methods = ["no-search", "grips:edits=del+swap", "example-search:shots=2", "race:proposer=app.py:reply"]
"""
STUDIES = {"prompts": PROMPTS, "functions": FUNCTIONS, "chat": CHAT, "program": PROGRAM}
CHAT_TEMPLATE = "{% for m in messages %}[{{ m.role }}]{{ m.content }};{% endfor %}"
CHAT_TEMPLATE += "{% if add_generation_prompt %}[assistant]{% endif %}"


def answers(run):
    found = {"predictions": optikit.predict(run, ROWS, cache=False)}
    if run.weights:
        prompts = [run.prompt.render(row) for row in ROWS]
        found["logprobs"] = (
            optikit.load_trained(run.weights).label_logprobs(prompts, run.prompt.labels).tolist()
        )
    return found


def exports(run):
    found = {"messages": optikit.export(run, "messages")}
    with suppress(optikit.InputError):  # Text is refused for a prompt with turns.
        found["text"] = optikit.export(run)
    return found


def program_outputs(run):
    rows = [{"text": f"See message {n}."} for n in range(6)]
    return optikit.predict(run, rows, task="app.py:task", model="app.py:reply")


def search_in_parallel(budget):
    app = runpy.run_path("app.py")
    return optikit.minimize(app["bowl"], app["space"], "local", budget=budget, workers=2, out="parallel")


def search_a_front(budget):
    app = runpy.run_path("app.py")
    known = [({"x": 0.0, "n": 0}, app["two_goals"]({"x": 0.0, "n": 0}))]
    return optikit.minimize(app["two_goals"], app["space"], known=known, budget=budget, out="front")


def search_an_agent():
    app = runpy.run_path("app.py")
    return optikit.optimize(
        app["rows"],
        "example-search:shots=1",
        system="Hand over.",
        tools=app["tools"],
        label_column="team",
        model="app.py:call_a_tool",
        budget=64,
        score_size=16,
        test_size=12,
        out="agent",
    )


def agent_outputs():
    run = optikit.load_result("agent")
    predictor = optikit.Predictor(run, model="app.py:call_a_tool")
    texts = [f"See message {n}." for n in range(4)]
    return [run.tools, run.rows(), [[predictor.messages(text), predictor(text)] for text in texts]]


def tell_batches(count):
    """Open the ask-and-tell search, and tell it the values of that many more batches."""
    app = runpy.run_path("app.py")
    search = optikit.AskTell(app["space"], "local", budget=12, workers=4, out="plates")
    for _ in range(count):
        for trial in search.pending + search.ask():
            search.tell(trial, app["bowl"](trial.point))
    return search


def main():
    folder = Path(__file__).with_name(version("optikit"))
    folder.mkdir()
    with chdir(folder):
        Path("interface.txt").write_text("\n".join(sorted(set(interface()))) + "\n")
        lines = (EXAMPLE / "support_messages.csv").read_text().splitlines(keepends=True)
        Path("messages.csv").write_text("".join(lines[:1] + lines[1::7]))
        tiny_models.save("gpt2", Path("model"))
        Path("model/chat_template.jinja").write_text(CHAT_TEMPLATE)
        tiny_models.save("bert", Path("encoder"))
        shutil.copy("../app.py", ".")
        expected = {"version": folder.name}
        for name, study in STUDIES.items():
            Path(f"{name}.toml").write_text(study)
            assert all(run.finished for run in optikit.compare(f"{name}.toml", out=name, cache=False))
            expected[name] = json.loads(optikit.render(optikit.load_results(name), "json"))["tables"]
        for file in Path().rglob("trained.json"):  # It names a model's folder by its whole path.
            file.write_text(file.read_text().replace(f"{Path.cwd()}/", ""))
        for file in Path().rglob("arguments.json"):
            file.write_text(file.read_text().replace(str(Path.cwd()), "."))
        expected["answers"] = {run.method_id: answers(run) for run in optikit.load_results("prompts")}
        expected["chats"] = {
            run.method_id: answers(run) | exports(run) for run in optikit.load_results("chat")
        }
        expected["outputs"] = {
            x.method_id: [program_outputs(x), exports(x)] for x in optikit.load_results("program")
        }
        expected["revisions"] = {name: Checkpoint(name).revision for name in ("model", "encoder")}
        expected["parallel"] = search_in_parallel(10).best
        expected["pending"] = [[trial.id, trial.point] for trial in tell_batches(1).ask()]
        assert search_an_agent().finished
        expected["agent"], expected["front"] = agent_outputs(), search_a_front(20).front
        for file in [*Path().rglob(".lock"), *Path().rglob("*.pyc")]:
            file.unlink()
        Path("expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
