"""`Predictor`, and the service that the manual builds with it."""

import json
import re
import runpy
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
import toy_program
from fastapi.testclient import TestClient

import optikit
from optikit.benchmarks.mock_server import MODEL, MockServer
from optikit.data.options import SamplingOptions
from optikit.data.splitting.split import split_task

TOPICS = ["parcel", "refund", "password", "invoice", "coupon", "warranty"]
ROWS = [{"text": f"about my {TOPICS[n % 6]} no{n}", "team": "AB"[n % 6 // 3]} for n in range(160)]
TASK = optikit.load_task(ROWS, instruction="Name the team.")
SIZES = dict(score_size=20, test_size=40)
TEST = split_task(TASK, SamplingOptions(**SIZES)).test


def copied(prompt):
    """The answer that the prompt shows for the last topic in it. It errs on every seventh row."""
    *shown, (topic, number, _) = re.findall(r"my (\w+) no(\d+)\W*([AB]?)", prompt) or [("", "0", "")]
    return next((team for x, _, team in shown if x == topic and int(number) % 7), "A")


def function(messages):
    return copied("\n".join(x["content"] for x in messages))


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with MockServer(lambda prompt: {copied(prompt): 1.0}) as mock:
        yield mock


def retrieved(server, task=TASK, out="runs/retrieve", **options):
    options = dict(model=MODEL, base_url=server.url, out=out, cache=False, **SIZES) | options
    result = optikit.optimize(task, "retrieve:count=3", **options)
    assert result.uses == "retrieval"
    return result


def test_the_manuals_service_gives_the_stored_test_predictions_under_8_threads(server, tiny):
    page = (Path(__file__).parents[2] / "docs/using-results.md").read_text(encoding="utf-8")
    code = re.search(r"(?s)`service.py`:\s+```python\n(.*?)```", page)[1]
    assert len(code.splitlines()) < 20
    Path("service.py").write_text(code)
    readout = optikit.optimize(TASK, "calibrate:fit=states", model=tiny("llama"), out="runs/readout", **SIZES)
    assert readout.uses == "readout"
    results = {"readout": readout, "retrieve": retrieved(server)}
    asked = [(name, row.input) for row in TEST for name in results]
    with TestClient(runpy.run_path("service.py")["app"]) as client, ThreadPoolExecutor(8) as threads:
        replies = list(threads.map(lambda x: client.post(f"/{x[0]}", json={"text": x[1]}).json(), asked))
        assert client.post("/retrieve", json={"id": 1, "title": "t"}).status_code == 422
    for n, result in enumerate(results.values()):
        assert tuple(x["answer"] for x in replies[n::2]) == result.test_predictions
        assert set(result.test_predictions) == {"A", "B"}


@pytest.mark.parametrize("options", [{}, {"max_prompt_tokens": 20}, {"context": 120}])
def test_the_messages_are_those_that_the_test_sent(server, options):
    long = [row | {"text": row["text"] + " and so on" * (n % 9 == 0) * 20} for n, row in enumerate(ROWS)]
    task = optikit.load_task(long if "context" in options else ROWS, instruction="Name the team.")
    retrieved(server, task, **options)
    sent, predictor = [x.get("messages") for x in server.requests], optikit.Predictor("runs/retrieve")
    made = [predictor.messages(row.input) for row in split_task(task, SamplingOptions(**SIZES)).test]
    assert all(messages in sent for messages in made) and len(server.requests) == len(sent)
    assert (min(map(len, made)) < 8) == bool(options)


@pytest.mark.parametrize("row", [{}, {"customer": "a@b.example"}, {"id": 1, "title": "t"}, "a\ud800"])
def test_a_request_without_a_usable_input_is_refused(server, row):
    with pytest.raises(optikit.InputError, match=r"no key 'text'|half of a Unicode"):
        optikit.Predictor(retrieved(server)).messages(row)


def test_messages_need_no_function_and_no_trusted_server(server):
    of_function = retrieved(server, model=function, base_url=None, out=None)
    served = retrieved(server)
    elsewhere = replace(served, settings=served.settings | {"base_url": "https://llm.invalid/v1"})
    for result, fix in (of_function, "Give it again"), (elsewhere, "add --base-url"):
        predictor = optikit.Predictor(result)
        assert len(predictor.messages("about my refund no900")) == 8
        with pytest.raises(optikit.InputError, match=fix):
            predictor("about my refund no900")
    assert optikit.Predictor(of_function, function)("about my invoice no900") == "B"


def test_a_server_is_sent_several_rows_at_once_and_a_batch_model_one(server):
    retrieved(server)
    inside = threading.Lock()

    def alone(prompts):
        assert inside.acquire(blocking=False)
        threading.Event().wait(0.01)
        inside.release()
        return list(map(copied, prompts))

    served, local = optikit.Predictor("runs/retrieve"), optikit.Predictor("runs/retrieve", alone)
    served(TEST[0].input)
    server.delay, server.most_in_flight = 0.5, 0
    with ThreadPoolExecutor(8) as threads:
        answers = [list(threads.map(x, (row.input for row in TEST[:8]))) for x in (served, local)]
    assert answers[0] == answers[1] == list(served.result.test_predictions[:8])
    assert server.most_in_flight > 1


def test_it_writes_nothing_and_imports_little(server):
    retrieved(server)
    program = """
import json, os, sys
written = []
def note(event, about):
    if event == "open" and about[2] & (os.O_WRONLY | os.O_RDWR) or event in ("os.mkdir", "sqlite3.connect"):
        written.extend({str(about[0])} - {os.devnull})
sys.addaudithook(note)
import optikit
heavy = {"torch", "transformers", "spacy", "pandas", "matplotlib", "optuna", "openai"}
predictor = optikit.Predictor("runs/retrieve")
predictor.messages("about my invoice no900")
print(json.dumps([list(heavy & set(sys.modules)), predictor("about my invoice no900"),
    list(heavy & set(sys.modules)), written]))
"""
    done = subprocess.run([sys.executable, "-B", "-c", program], capture_output=True, text=True, check=True)
    assert json.loads(done.stdout) == [[], "B", ["openai"], []]


def test_rows_of_several_columns_and_stored_labels_are_as_in_predict(server):
    rows = [{"title": "hi", "body": row["text"], "team": "AB".index(row["team"])} for row in ROWS]
    options = dict(input_column=["title", "body"], label_map={"0": "A", "1": "B"}, system="Name the team.")
    predictor = optikit.Predictor(retrieved(server, rows, **options))
    new = [{"title": "hi", "body": "about my invoice no900"}, {"title": "", "body": " "}]
    assert list(map(predictor, new)) == optikit.predict("runs/retrieve", new) == ["1", None]
    assert predictor.messages(new[0]) == predictor.messages("title: hi\nbody: about my invoice no900")
    for row, error in [
        ("about my invoice no900", "columns title, body"),
        ({"body": "about my invoice no900"}, "no column 'title'"),
        (new[1], "has no input"),
        (7, "not a row"),
    ]:
        with pytest.raises(optikit.InputError, match=error):
            predictor.messages(row)


def test_a_result_from_a_worker_is_the_same(server):
    options = dict(model=MODEL, base_url=server.url, cache=False, **SIZES)
    first, _ = optikit.optimize_seeds(TASK, "retrieve:count=3", seeds=2, workers=2, **options)
    assert first.prompt == retrieved(server).prompt
    assert tuple(map(optikit.Predictor(first), (row.input for row in TEST))) == first.test_predictions


def test_a_row_is_not_shown_its_own_group(server):
    rows = [row | {"user": n // 12} for n, row in enumerate(ROWS)]
    columns = dict(input_column="text", label_column="team", group_column="user")
    predictor = optikit.Predictor(retrieved(server, rows, system="Name the team.", **columns))
    near = predictor.result.prompt.retrieval.rows[0].input
    user = next(row["user"] for row in rows if row["text"] == near)
    assert near in str(predictor.messages({"text": f"{near} again", "user": 99})[1:-1])
    assert near not in str(predictor.messages({"text": f"{near} again", "user": user})[1:-1])


def test_probabilities_and_an_encoder_alone(tiny):
    result = optikit.optimize(TASK, f"embedding:model={tiny('bert')}", model=function, **SIZES)
    predictor, text = optikit.Predictor(result), TEST[0].input
    assert [predictor.probabilities(text)] == optikit.predict(result, [text], probabilities=True)
    with pytest.raises(optikit.InputError, match="sends no messages"):
        predictor.messages(text)


def test_a_program_answers_under_threads():
    result = toy_program.optimize("race")
    predictor = optikit.Predictor(result, toy_program.model, task=toy_program.task())
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(predictor, toy_program.ROWS)) == [row["answer"] for row in toy_program.ROWS]
    with pytest.raises(optikit.InputError, match="makes its own messages"):
        predictor.messages(toy_program.ROWS[0])


def test_an_error_shows_no_key(server, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", key := "sk-" + "0123456789abcdef")

    def failing(messages):
        raise ValueError(f"{key} is wrong")

    with pytest.raises(ValueError, match=r"^\[secret\] is wrong"):
        optikit.Predictor(retrieved(server), failing)("about my invoice")


def test_an_option_that_would_write_is_refused(server):
    with pytest.raises(optikit.InputError, match="no option 'cache'"):
        optikit.Predictor("runs/retrieve", cache=True)
