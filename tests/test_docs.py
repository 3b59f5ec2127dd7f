"""The docs' examples run, on tiny models and budgets, and their links lead somewhere.

A code block whose paragraph ends with "as `NAME.ext`:" is saved to that file, and any other TOML block to
study.toml. Python blocks are run, and so are the `optikit` commands of shell blocks.
"""

import json
import re
import shlex
from functools import cache
from itertools import count, pairwise
from pathlib import Path

import griffe
import pandas
import pytest
from markdown_it import MarkdownIt

import optikit
from optikit.benchmarks.mock_server import MODEL, MockServer
from optikit.cli.main import main
from optikit.data import catalogue
from optikit.editing.paraphrase import helper_checkpoint
from optikit.models.local import generation
from optikit.models.local.checkpoint import Checkpoint
from optikit.models.messages import Reply
from optikit.study import plan
from scripts.references import api
from scripts.references.docstrings import Docstring

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = {"README.md": ROOT / "README.md"} | {
    file.relative_to(DOCS).as_posix(): file for file in sorted(DOCS.rglob("*.md"))
}
# tests/plugins runs the first two, and a test below runs the examples of the references.
RUN_ELSEWHERE = ("strategies.md", "tutorials/strategy.md", "reference/")
SAVE_AS = re.compile(r"\bas\s+`([\w./-]+\.\w+)`:$")
COMMAND = re.compile(r"^optikit ([^>#\n]*)", re.MULTILINE)
# These have tests of their own, which make a cluster and a parser.
APART = re.compile("--cluster|parser=benepar")
# These examples of the references need the reader's own program, or two different models.
NEEDS_MORE = re.compile(r"dspy\.|model=\[|compare demo")
ROWS = [(f"parcel {n} is {word}", label) for n in range(40) for word, label in [("late", "A"), ("fine", "B")]]


def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks_of(page):
    """Yield each code block's language, its code, and the file to save it as, if any."""
    tokens = tokens_of(page)
    for at, token in enumerate(tokens):
        if token.type == "fence":
            named = tokens[at - 1].type == "paragraph_close" and SAVE_AS.search(tokens[at - 2].content)
            yield token.info, token.content, named[1] if named else "study.toml" * (token.info == "toml")


def has_examples(page):
    return any(
        not file and (language == "python" or (language == "sh" and COMMAND.search(code)))
        for language, code, file in blocks_of(page)
    )


@cache
def anchors_of(page):
    """Return the anchors that GitHub gives the page's headings."""
    tokens, anchors = tokens_of(page), []
    for opening, heading in pairwise(tokens):
        if opening.type == "heading_open":
            words = "".join(part.content for part in heading.children)
            slug = re.sub(r"[^\w -]", "", words).lower().replace(" ", "-")
            anchors.append(next(x for n in count() if (x := f"{slug}-{n}" if n else slug) not in anchors))
    return anchors + re.findall('<a id="(.*?)">', page.read_text(encoding="utf-8"))


def docstring_examples():
    """Yield the examples of the public names and of their members, which the site's API reference shows."""
    package = griffe.load("optikit", search_paths=[ROOT])
    for name in " ".join(api.SECTIONS.values()).split():
        for documented in package[name], *package[name].members.values():
            text = documented.docstring and documented.docstring.value
            if example := Docstring(text).sections.get("Example"):
                yield example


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
    # A random model seldom ends a reply, so each would run to its limit and be asked for again.
    beams, write = generation.beams, generation.write

    def write_briefly(network, tokenizer, prompts, _, *rest, **options):
        replies = write(network, tokenizer, prompts, 3, *rest, **options)
        # Nor does it write JSON, and a search stops if no reply can be read.
        return [
            Reply(json.dumps({"state": reply}) if "JSON" in tokenizer.decode(prompt) else reply)
            for prompt, reply in zip(prompts, replies, strict=True)
        ]

    monkeypatch.setattr(generation, "write", write_briefly)
    monkeypatch.setattr(generation, "beams", lambda model, text, count, _: beams(model, text, count, 2))
    # The last paraphraser is kept by its name, which here stands for another model than in other tests.
    helper_checkpoint.cache_clear()
    yield
    helper_checkpoint.cache_clear()


@pytest.fixture
def server(monkeypatch):
    def replies(prompt):
        """A search stops if no reply names a label, and one tutorial has labels of its own."""
        return {"music": 0.6, "weather": 0.4} if "Hearth" in prompt else {"A": 0.6, "B": 0.4}

    with MockServer(replies) as mock:
        monkeypatch.delenv("OPENAI_API_KEY", raising=False)
        for name, value in dict(OPENAI_BASE_URL=mock.url, NO_PROXY="127.0.0.1", no_proxy="127.0.0.1").items():
            monkeypatch.setenv(name, value)
        yield mock


@pytest.mark.parametrize(
    "page",
    [name for name, page in PAGES.items() if has_examples(page) and not name.startswith(RUN_ELSEWHERE)],
)
def test_a_pages_examples_run(page, readers_files, made_small, server, capsys):
    names, ran = {"optikit": optikit}, 0
    for language, code, file in blocks_of(PAGES[page]):
        if file:
            Path(file).parent.mkdir(parents=True, exist_ok=True)
            Path(file).write_text(code, encoding="utf-8")
        elif language == "python":
            exec(code, names)
            assert all(run.finished for run in names.values() if isinstance(run, optikit.Result))
            ran += 1
        elif language == "sh":
            code = code.replace("\\\n", "").replace("http://localhost:8080/v1", server.url)
            for line in COMMAND.findall(code.replace("NAME", MODEL)):
                if not APART.search(line):
                    run_command(line, capsys)
                    ran += 1
    assert ran


def test_the_references_examples_run(readers_files, made_small, server, capsys):
    """Each runs alone, on the files and the stored runs that the examples take for granted."""
    Path("new_tickets.csv").write_bytes(Path("tickets.csv").read_bytes())
    Path("study.toml").write_text('tasks = ["task109"]')
    for name in "a.md", "b.md", "short.txt", "long.txt":
        Path(name).write_text(f"Read this {name}. Say A or B.")
    run_command('optimize tickets.csv --instruction "Name the team." --out runs/best', capsys)
    optikit.compare("sphere", ["random", "local"], seeds=2, out="runs/study")
    examples = [code for code in docstring_examples() if not NEEDS_MORE.search(code)]
    assert len(examples) > 20
    for code in examples:
        exec(made_quick(code), {"optikit": optikit})
    ran = set()
    for page in sorted(DOCS.glob("reference/*.md")):
        for language, code, _ in blocks_of(page):
            code = made_quick(code)
            if language == "python" and not NEEDS_MORE.search(code):
                exec(code, {"optikit": optikit})
                ran.add(page.name)
            for line in COMMAND.findall(code) if language == "sh" else ():
                if not NEEDS_MORE.search(line):
                    run_command(line.replace("openai:NAME", f"openai:{MODEL}"), capsys)
                    ran.add(page.name)
    assert ran == {"api.md", "commands.md", "methods.md"}


def made_quick(code):
    """One seed is quicker, and a random model passes no check."""
    return re.sub(r"(seeds[= ]|fail_under=)\d+", r"\g<1>1", code)


def run_command(line, capsys):
    line = re.sub(r"(--model \S+) --model \S+", r"\1", line)  # All names open one model here.
    # Another process would not have the small models.
    status, shown = main(shlex.split(line.replace("--workers 2", ""))), capsys.readouterr()
    allowed = (0, 3) if "--fail-under" in line else (0,)  # A random model may fail a check.
    assert status in allowed and "refused" not in shown.out, (line, *shown)


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_links_lead_somewhere(page):
    parts = [part for token in tokens_of(PAGES[page]) for part in token.children or ()]
    links = {part.attrs.get("href") or part.attrs.get("src") for part in parts} - {None}
    broken = []
    for link in sorted(link for link in links if not link.startswith("http")):
        file, _, anchor = link.partition("#")
        target = PAGES[page].parent / file if file else PAGES[page]
        leaves_the_site = page != "README.md" and not target.resolve().is_relative_to(DOCS.resolve())
        if anchor.startswith("optikit."):  # mkdocstrings makes these, and `make site` checks them.
            anchor = ""
        if leaves_the_site or not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    assert not broken
