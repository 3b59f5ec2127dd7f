"""The docs' examples run, on tiny models and budgets. Those of strategies.md are in tests/plugins."""

import json
import re
import shlex
from pathlib import Path

import pandas
import pytest

import optikit
from optikit.benchmarks.mock_server import MODEL, MockServer
from optikit.cli.main import main
from optikit.models import generation
from optikit.models.checkpoint import Checkpoint
from optikit.prompts.paraphrase import helper_checkpoint
from optikit.study import plan
from optikit.tasks import catalogue

ROOT = Path(__file__).parents[1]
PAGES = {file.name: file for file in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
BLOCK = re.compile(r"^```(sh|python|toml)\n(.*?)^```", re.DOTALL | re.MULTILINE)
# These have tests of their own, which make a cluster and a parser.
APART = re.compile("--cluster|parser=benepar")
ROWS = [(f"parcel {n} is {word}", label) for n in range(40) for word, label in [("late", "A"), ("fine", "B")]]


def text_of(page):
    return page.read_text(encoding="utf-8")


@pytest.fixture
def readers_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tickets = pandas.DataFrame(ROWS, columns=["text", "team"])
    tickets.to_csv("tickets.csv", index=False)
    tickets.to_excel("tickets.xlsx", index=False)
    tickets[["text"]].to_excel("new_tickets.xlsx", index=False)
    tickets.assign(subject="Hi", body=tickets.text).to_excel("mail.xlsx", index=False)
    tickets.assign(team=[0, 1] * 40).to_json("reviews.jsonl", orient="records", lines=True)
    tickets.to_csv("clinc_banking.csv", index=False)
    tickets.assign(intent="track", slots=[{"state": text[-4:]} for text in tickets.text]).to_json(
        "snips.jsonl", orient="records", lines=True
    )
    passages = [{"context": x, "qas": [{"question": f"{x}?", "answers": [{"text": y}]}]} for x, y in ROWS]
    Path("xquad.en.json").write_text(json.dumps({"data": [{"paragraphs": passages}]}))
    for name in "reviews.csv", "new_reviews.csv":
        tickets.to_csv(name, index=False)
    tickets.assign(team=["spam", "ham"] * 40).to_csv("sms.csv", index=False)
    tickets.assign(question=tickets.index // 4).rename(columns={"text": "sentence"}).to_csv(
        "answerable.csv", index=False
    )
    for name in "short.md", "long.md", "padded.md":
        Path(name).write_text(f"Read this {name}. Say A or B.")
    Path("system.md").write_text("You work at {{shop}}.\n\n- Read it.\n- Say A or B.")
    Path("instruction.txt").write_text(instruction := "Read it, think, and say A or B.")
    (folder := Path("natural-instructions/tasks")).mkdir(parents=True)
    task = {"Definition": instruction, "Instances": [dict(input=x, output=[y]) for x, y in ROWS]}
    for name in catalogue.read_catalogues():
        (folder / name).write_text(json.dumps(task))
    monkeypatch.setattr(catalogue, "_download", lambda file, entry: folder / file)


@pytest.fixture
def made_small(tiny, plain_kernels, monkeypatch):
    open_checkpoint, sweep, folder = Checkpoint.__init__, plan.sweep, str(tiny("t5"))
    monkeypatch.setattr(
        Checkpoint, "__init__", lambda self, _, *rest, **x: open_checkpoint(self, folder, *rest, **x)
    )

    monkeypatch.setattr(Checkpoint, "context", 2000)  # T5 reads any length, and a judge's prompt is long.

    def small(options):
        return sweep(options | dict(budget=40, score_size=10, test_size=8))

    monkeypatch.setattr(plan, "sweep", small)
    # A random model seldom ends a reply, so each paraphrase would run to its limit.
    beams = generation.beams
    monkeypatch.setattr(generation, "beams", lambda model, text, count, _: beams(model, text, count, 2))
    # The last paraphraser is kept by its name, which here stands for another model than in other tests.
    helper_checkpoint.cache_clear()
    yield
    helper_checkpoint.cache_clear()


@pytest.fixture
def server(monkeypatch):
    with MockServer(lambda prompt: {"A": 0.6, "B": 0.4}) as mock:
        monkeypatch.delenv("OPENAI_API_KEY", raising=False)
        for name, value in dict(OPENAI_BASE_URL=mock.url, NO_PROXY="127.0.0.1", no_proxy="127.0.0.1").items():
            monkeypatch.setenv(name, value)
        yield mock


@pytest.mark.parametrize(
    "page", [name for name, page in PAGES.items() if BLOCK.search(text_of(page)) and name != "strategies.md"]
)
def test_a_pages_examples_run(page, readers_files, made_small, server, capsys):
    names, ran = {"optikit": optikit}, 0
    for language, code in BLOCK.findall(text_of(PAGES[page])):
        if language == "toml":
            Path("study.toml").write_text(code)
        elif language == "python":
            exec(code, names)
            assert all(run.finished for run in names.values() if isinstance(run, optikit.Result))
            ran += 1
        code = code.replace("\\\n", "").replace("http://localhost:8080/v1", server.url).replace("NAME", MODEL)
        for line in re.findall(r"^optikit ([^>#\n]*)", code, re.MULTILINE):
            if not APART.search(line):
                line = re.sub(r"(--model \S+) --model \S+", r"\1", line)  # All names open one model here.
                # Another process would not have the small models.
                status, shown = main(shlex.split(line.replace("--workers 2", ""))), capsys.readouterr()
                allowed = (0, 3) if "--fail-under" in line else (0,)  # A random model may fail a check.
                assert status in allowed and "refused" not in shown.out, (line, *shown)
                ran += 1
    assert ran


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text_of(PAGES[page])):
        target = PAGES[page].parent / file if file else PAGES[page]
        headings = re.findall("^#+ (.*)", text_of(target), re.MULTILINE)
        assert anchor in ["", *(re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings)], file
