"""A program that runs its own agent loop through `client`."""

import asyncio
import json
import re
import shlex
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import openai
import pytest
from loopback import only_loopback
from mock_agents import ROWS, RULE, Agentic, agent_loop, task_of

import optikit
from optikit.benchmarks.mock_server import MODEL, Error
from optikit.cli.main import main
from optikit.testing.problems import in_form_of
from scripts.measure.soak import SPEND

MANUAL = (Path(__file__).parents[2] / "docs/agents.md").read_text(encoding="utf-8")
EXAMPLES = dict(re.findall(r"as\s+`(shop_\w+\.py)`:\s+```python\n(.*?)```", MANUAL, re.DOTALL))
FRAMEWORKS = ["shop_agents.py", "shop_pydantic.py"]
SIZES = dict(score_size=10, test_size=12)
SERVED = dict(model=f"openai:{MODEL}", cache=False, **SIZES)
HELLO = [{"role": "user", "content": "Is ice cold?"}]


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with only_loopback(monkeypatch), Agentic() as mock:
        monkeypatch.setenv("OPENAI_BASE_URL", mock.url)
        yield mock


def manuals_command(file, *more):
    """Save the manual's example, and return the words of the manual's command for it."""
    Path(file).write_text(EXAMPLES[file].replace("NAME", MODEL))
    Path("orders.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    command = re.search(r"^optikit (optimize shop_.*)", MANUAL, re.MULTILINE)[1]
    command = command.replace("NAME", MODEL).replace(FRAMEWORKS[0], file)
    return [*shlex.split(command), "--score-size", "10", "--test-size", "12", "--no-cache", *more]


def bill_of(server):
    return (0.15 * server.read + 0.6 * server.written) / 1e6


def steps_in(server):
    return [body for body in server.requests if "tools" in body]


@pytest.mark.parametrize("file", FRAMEWORKS)
def test_the_manuals_agent_is_stopped_by_a_cap_that_the_servers_bill_confirms(file, server):
    assert len(EXAMPLES[file].splitlines()) <= 25
    cap, numbers = 0.005, count()
    # No proposal helps, so the search would go on.
    server.replies = lambda prompt: {in_form_of(prompt, f"Be kind, in way {next(numbers)}."): 1}
    assert main(manuals_command(file, "--out", "out", "--max-money", str(cap), "--method", "opro")) == 0
    result = optikit.load_result("out")
    assert result.stop_reason == "budget" and result.queries < 100 and cap / 3 < bill_of(server) <= cap
    assert result.money + result.test_money == pytest.approx(bill_of(server))
    assert (result.tokens_read, result.tokens_written) == (server.read, server.written) and result.tokens_seen


@pytest.mark.parametrize("file", FRAMEWORKS)
def test_the_manuals_agent_is_improved_and_a_kill_changes_nothing(file, server):
    assert main(manuals_command(file, "--budget", "60", "--out", "undisturbed")) == 0
    undisturbed, needed = optikit.load_result("undisturbed"), len(server.requests)
    assert RULE in undisturbed.prompts["support"] and undisturbed.advice == "use"
    assert undisturbed.start_test_value < undisturbed.test_value == 100

    server.requests.clear()
    command = manuals_command(file, "--budget", "60", "--out", "killed")
    process = subprocess.Popen([sys.executable, "-m", "optikit", *command])
    server.fault = lambda number, _: process.kill() if number == needed // 2 else None
    assert process.wait(timeout=300) == -9
    assert main(command) == 0
    resumed = optikit.load_result("killed")
    unlike = dict.fromkeys([*SPEND, "curve_costs", "folder"])
    assert resumed.to_json() | unlike == undisturbed.to_json() | unlike
    # Only the trial, and the 8 requests that may have been under way, are made again.
    trials = len([body for body in server.requests if "Is ice cold" in json.dumps(body)])
    assert len(server.requests) <= needed + 8 + trials // 2


@pytest.mark.parametrize("method", ["race", "gepa"])
def test_the_helper_sees_the_tools_and_every_step(method, server):
    def program(row, prompts, client):
        for n in range(7):
            client.responses.create(model=MODEL, instructions=prompts["support"], input=f"Aside {n}")
        return agent_loop(row, prompts, client)

    optikit.optimize(task_of(program), method, budget=30, **SERVED)
    asked = (body["messages"][-1]["content"] for body in server.requests if "messages" in body)
    shown = next(text for text in asked if "Aside" in text)
    order = re.search(r'look_up\(\{"order": (\d+)\}\)', shown)[1]
    assert all(f"Aside {n}" in shown for n in range(7)) and f"Where is order {order}?" in shown
    assert shown.count("look_up: Return the state of an order.") == 1 and re.search(
        "tool: (sent|late)", shown
    )


def test_a_client_is_sync_or_async_as_the_program_is_and_both_apis_are_traced(server):
    def plain(row, prompts, client):
        assert type(client) is openai.OpenAI
        with ThreadPoolExecutor() as pool:  # The thread knows nothing of the row or the meter.
            return pool.submit(agent_loop, row, prompts, client).result()

    async def awaiting(row, prompts, client):
        assert type(client) is openai.AsyncOpenAI
        asked = dict(model=MODEL, instructions=prompts["support"], input=row["question"])
        answers = await asyncio.gather(client.responses.create(**asked), client.responses.create(**asked))
        return " ".join(answer.output_text for answer in answers)

    for program, answers in (plain, {"It is sent.", "It is late."}), (awaiting, {"Yes Yes"}):
        server.read = server.written = 0
        result = optikit.evaluate(task_of(program), **SERVED)
        assert set(result.test_predictions) == answers
        assert (result.tokens_read, result.tokens_written) == (server.read, server.written)


def test_a_plain_program_that_awaits_its_client_is_told_the_fix(server):
    async def agent(client):
        return await client.responses.create(model=MODEL, input="Hi")

    with pytest.raises(optikit.RunFailed, match="make the program `async`"):
        optikit.evaluate(task_of(lambda row, prompts, client: asyncio.run(agent(client))), **SERVED)


def test_a_request_is_sent_as_written_with_a_limit_that_grows(server, caplog):
    def program(row, prompts, client):
        own = dict(temperature=0.3, metadata={"at": str(threading.get_ident())}, parallel_tool_calls=False)
        return agent_loop(row, prompts, client, model="another", **own)

    server.thinks = 500
    result = optikit.evaluate(task_of(program), temperature=0.9, reasoning_effort="low", **SERVED)
    assert set(result.test_predictions) == {"It is sent.", "It is late."}
    assert {body.pop("max_tokens") for body in steps_in(server)} == {256, 1024}
    sent = {name: x for name, x in steps_in(server)[-1].items() if name not in ("messages", "tools")}
    assert sent == dict(model=MODEL, temperature=0.3, reasoning_effort="low", parallel_tool_calls=False)
    assert "asks for the model 'another'" in caplog.text


def test_a_requests_own_limit_stays(server):
    server.thinks = 500
    result = optikit.evaluate(
        task_of(lambda row, prompts, client: agent_loop(row, prompts, client, max_completion_tokens=20)),
        **SERVED,
    )
    assert {(x.get("max_tokens"), x["max_completion_tokens"]) for x in steps_in(server)} == {(None, 20)}
    assert any("cut short" in note for note in result.remarks)


IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}


@pytest.mark.parametrize(
    ("ask", "reason"),
    [
        (lambda x: x.chat.completions.create(model=MODEL, messages=HELLO, stream=True), "is streamed"),
        (lambda x: x.chat.completions.create(model=MODEL, messages=HELLO, n=2), "several replies"),
        (lambda x: x.chat.completions.create(model=MODEL, messages=HELLO, max_tokens=-1), "no limit"),
        (
            lambda x: x.chat.completions.create(model=MODEL, messages=[{**HELLO[0], "content": [IMAGE]}]),
            "image",
        ),
        (lambda x: x.responses.create(model=MODEL, input="Hi", stream=True), "is streamed"),
        (lambda x: x.responses.create(model=MODEL, input="Hi", previous_response_id="r"), "on the server"),
        (lambda x: x.responses.create(model=MODEL, input="Hi", tools=[{"type": "web_search"}]), "web_search"),
        (lambda x: x.responses.create(model=MODEL, input=[{"id": "msg_1"}]), "server holds"),
        (lambda x: x.embeddings.create(model=MODEL, input="Hi"), "/embeddings"),
        (lambda x: x.models.list(), "/models"),
    ],
)
def test_a_request_that_cannot_be_metered_ends_the_run_even_if_it_is_caught(ask, reason, server):
    def program(row, prompts, client):
        try:
            server.requests.clear()
            return ask(client)
        except BaseException:
            return prompts["support"]

    with pytest.raises(optikit.RunFailed, match=reason):
        optikit.evaluate(task_of(program), **SERVED)
    assert not server.requests


def test_faults_are_retried_by_optikit_and_a_refused_row_gets_the_clients_own_error(server):
    failed = set()

    def fault(_, body):
        text = json.dumps(body)
        if re.search(r"order 1\d4\?", text):
            return Error(400, "It is too long")
        is_new = "tools" in body and text not in failed
        failed.add(text)
        return 500 if is_new else None

    def program(row, prompts, client):
        try:
            return agent_loop(row, prompts, client)
        except openai.BadRequestError as error:
            return "too long" if "too long" in error.message else "?"

    server.fault = fault
    result = optikit.evaluate(task_of(program), **SERVED)
    assert set(result.test_predictions) == {"It is sent.", "It is late.", "too long"}


def test_a_server_with_no_responses_api_is_named_as_the_cause(server):
    server.fault = lambda _, body: 404 if "input" in body else None
    task = task_of(
        lambda row, prompts, client: client.responses.create(model=MODEL, input=prompts["support"])
    )
    with pytest.raises(optikit.RunFailed, match="use chat completions"):
        optikit.evaluate(task, **SERVED)


def test_a_loop_that_never_ends_is_stopped_at_max_calls(server):
    def program(row, prompts, client):
        while row["answer"] == "late":
            client.chat.completions.create(model=MODEL, messages=HELLO)
        return agent_loop(row, prompts, client)

    result = optikit.evaluate(task_of(program, max_calls=3), **SERVED)
    assert 0 < result.failed_rows < 12 and any("max_calls" in note for note in result.remarks)


def test_a_client_that_is_kept_serves_the_row_that_uses_it(server):
    kept = []

    def program(row, prompts, client):
        kept.append(client)
        return agent_loop(row, prompts, kept[0])

    assert not optikit.evaluate(task_of(program, max_calls=2), **SERVED).failed_rows


def test_a_model_that_is_not_served_is_refused_and_a_bound_client_stays_the_users(server):
    with pytest.raises(optikit.InputError, match="needs a served chat model"):
        optikit.evaluate(task_of(agent_loop), model=lambda messages: "", **SIZES)
    result = optikit.evaluate(task_of(lambda row, prompts, client="mine": client), **SIZES)
    assert set(result.test_predictions) == {"mine"} and not result.tokens_seen


def test_predict_runs_the_agent_with_the_new_prompt(server):
    task = task_of(agent_loop)
    result = optikit.optimize(task, budget=60, **SERVED)
    assert list(optikit.predict(result, [{"question": "And order 7?"}], task=task)) == ["sent"]
    with pytest.raises(optikit.InputError, match="wrote its own requests"):
        optikit.export(result, "request")
