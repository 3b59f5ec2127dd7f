"""Tasks with tools, and rows with a history: what is sent, what is searched, and what a result gives."""

import copy
import json
import re
from itertools import pairwise
from pathlib import Path

import openai
import pandas
import pytest
from tool_service import ToolService, call_of, tool_of

import optikit
from optikit import InputError
from optikit.benchmarks.mock_server import MODEL
from optikit.cli.main import main
from optikit.data.tools.toolbox import as_sent, described, descriptions
from optikit.metrics.form import WHOLE, form_of, shapes_in
from optikit.metrics.output import Output

SYSTEM = "You help travellers."
TOOLS = [
    tool_of("weather", "Tells of rain.", city="A city."),
    tool_of("trains", "Finds trains.", city="Where to go."),
]
CITIES = [first + last for first in ("Al", "Bo", "Cy", "Du", "Es") for last in ("by", "ham", "ton", "wick")]
ROWS = [
    {"question": f"{words} {city}", "answer": {"name": name, "arguments": {"city": city}} if name else []}
    for city in CITIES
    for words, name in (("Any rain in", "weather"), ("Two seats to", "trains"), ("Greetings from", None))
]
SIZES = dict(score_size=12, test_size=24)
HISTORY = [
    {"role": "user", "content": [{"type": "text", "text": "Any rain in Rome"}], "name": "ann"},
    {"role": "assistant", "content": None, "tool_calls": [call_of("weather", "call_9", city="Rome")]},
    {"role": "tool", "tool_call_id": "call_9", "content": " none\n"},
    {"role": "assistant", "content": "None."},
]


def decide(messages, tools):
    """Follow an example if one fits. Otherwise call the first tool whose description has the second word."""
    _, word, *_, city = messages[-1]["content"].split()
    for asked, reply in pairwise(messages):
        if reply.get("tool_calls") and word in str(asked["content"]):
            return [call_of(reply["tool_calls"][0]["function"]["name"], city=city)]
    named = [x["function"]["name"] for x in tools if word in x["function"]["description"]]
    return [call_of(name, city=city) for name in named[:1]]


def model(messages, tools):
    return {"content": "Hello.", "tool_calls": decide(messages, tools)} if tools else "No idea."


def logs(history=(), **columns):
    def reply(right):
        calls = right and {"tool_calls": [call_of(right["name"], **right["arguments"])]}
        return {"role": "assistant", "content": None if calls else "Hello."} | (calls or {})

    opening = [{"role": "system", "content": SYSTEM}, *history]
    return [
        {"messages": [*opening, {"role": "user", "content": x["question"]}, reply(x["answer"])], **columns}
        for x in ROWS
    ]


def write_lines(name, rows):
    Path(name).write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
    return name


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def server():
    with ToolService(decide) as running:
        running.options = dict(model=MODEL, base_url=running.url)
        yield running


def with_tools(server):
    return [body for body in server.requests if "tools" in body]


def replayed(result, server, question):
    request = optikit.export(result, "request")
    request["messages"][-1]["content"] = question
    message = openai.OpenAI(base_url=server.url, api_key="none").chat.completions.create(**request)
    calls = [x.function for x in message.choices[0].message.tool_calls or ()]
    return request, [{"name": x.name, "arguments": json.loads(x.arguments)} for x in calls]


def test_a_description_is_searched_and_nothing_else_in_a_tool_changes(server, capsys):
    Path("tools.json").write_text(json.dumps(TOOLS))
    flags = f"--tools tools.json --base-url {server.url} --model {MODEL} --score-size 12 --test-size 24"
    flags += " --shots 0 --budget 200 --out best"
    rules = '<rule>Be kind.</rule><prompt name="trains"><rule>Use it for seats on them.</rule></prompt>'
    server.replies = lambda prompt: {rules if "<rule>" in prompt else "Hello.": 1.0}
    assert not main(["optimize", write_lines("rows.jsonl", ROWS), "--system", SYSTEM, *flags.split()])
    result = optikit.load_result("best")
    assert (result.metric, result.test_value, result.advice) == ("tool_call", 100, "use")
    assert "seats" in result.prompts["trains"] and "Changes to trains" in capsys.readouterr().out
    asked = next(text for x in server.requests if "<rule>" in (text := x["messages"][-1]["content"]))
    assert "description of the tool trains" in asked and "trains should be called, with city" in asked
    assert not any("Be kind" in json.dumps(body["tools"]) for body in with_tools(server))
    assert list(result.prompts) == ["system message", "weather", "weather(city)", "trains", "trains(city)"]
    for body in with_tools(server):
        assert described(body["tools"], descriptions(TOOLS)) == TOOLS
    stored = json.loads(Path(result.folder, "tools.json").read_text())
    assert not main(["export", "best", "--format", "tools"])
    assert result.tools == stored == json.loads(capsys.readouterr().out) != TOOLS

    assert optikit.evaluate("rows.jsonl", result="best").test_value == 100
    said = optikit.predict("best", ["Two seats to Oslo", "", "Greetings from Oslo"], out="said.csv")
    assert said == [[{"name": "trains", "arguments": {"city": "Oslo"}}], None, []]
    request, calls = replayed(result, server, "Two seats to Oslo")
    sent = next(x for x in with_tools(server) if x["messages"][-1]["content"] == "Two seats to Oslo")
    assert calls == said[0] and request.items() <= sent.items()


def test_examples_are_right_calls_even_where_the_model_fails(server):
    result = optikit.optimize(ROWS, "race:moves=examples", tools=TOOLS, budget=400, **SIZES, **server.options)
    assert (result.start_test_value < 80, result.test_value) == (True, 100)
    request, calls = replayed(result, server, "Two seats to Oslo")
    shown = [call["function"]["name"] for x in request["messages"] for call in x.get("tool_calls", ())]
    asked = optikit.Predictor(result).messages("Two seats to Oslo")
    assert (
        asked == request["messages"] and optikit.Predictor(result)({"question": "Two seats to Oslo"}) == calls
    )
    assert "trains" in shown and calls[0]["name"] == "trains" and result.refused_rows == 0
    assert optikit.export(result, "messages")[:-1] == request["messages"][:-1]
    with pytest.raises(InputError, match="--format messages"):
        optikit.export(result)


@pytest.mark.parametrize(
    "method", ["race", "grips:edits=del", "opro", "gepa", "example-search", "optuna", "mipro", "shorten"]
)
def test_the_methods_for_programs_run_on_a_function_that_calls_tools(method):
    tools = [*TOOLS, tool_of("maps", "Draws a map. It is slow, and costs money.", scale="")]
    result = optikit.optimize(ROWS, method, tools=tools, model=model, budget=120, score_size=9, test_size=9)
    assert result.finished and result.queries and result.test_value >= result.start_test_value
    assert described(result.tools, descriptions(tools)) == tools


@pytest.mark.parametrize("form", ["jsonl", "parquet"])
def test_logs_load_with_no_flags_and_their_history_is_sent_as_it_was(server, form):
    history = HISTORY if form == "jsonl" else [HISTORY[0] | {"content": "Any rain in Rome"}, *HISTORY[1:]]
    file = write_lines("logs.jsonl", logs(history, tools=TOOLS))
    if form == "parquet":
        pandas.read_json(file, lines=True).to_parquet(file := "logs.parquet")
    result = optikit.evaluate(file, all_rows=True, out="checked", **server.options)
    assert (round(result.test_value), result.tools, result.prompts["system message"]) == (67, TOOLS, SYSTEM)
    sent = sorted((body["messages"] for body in with_tools(server)), key=str)
    assert sent == sorted((row["messages"][:-1] for row in logs(history)), key=str)
    assert all(body["tools"] == TOOLS for body in with_tools(server))
    assert optikit.predict("checked", logs(history)[:1]) == [[ROWS[0]["answer"]]]


def test_a_history_may_end_in_the_result_of_a_call():
    seen = []

    def ask(messages, tools):
        seen.append(messages)
        return "Done."

    rows = [{"messages": [*x["messages"][1:2], *HISTORY[1:]], "tools": TOOLS} for x in logs()]
    assert optikit.evaluate(rows, model=ask, metric="tool_call", all_rows=True).test_value == 100
    assert sorted(seen, key=str) == sorted((row["messages"][:-1] for row in rows), key=str)


def test_a_log_whose_replies_are_all_text_is_no_task_of_calls():
    task = optikit.load_task([row | {"tools": TOOLS} for row in chats()])
    assert (task.tools, task.labels) == (None, ("A", "B")) and "does not see 'tools'" in task.warnings[0]


def test_a_log_of_finished_conversations_is_refused_unless_it_is_to_call_nothing():
    def ask(messages, tools):
        return "Done."

    with pytest.raises(InputError, match="End each row at the call"):
        optikit.evaluate(chats(), tools=TOOLS, model=ask)
    result = optikit.evaluate(chats(), tools=TOOLS, model=ask, metric="tool_call")
    assert result.test_value == 100 and "called no tool" not in str(result.remarks)


@pytest.mark.parametrize(
    "message",
    [
        lambda calls: {"content": "", "tool_calls": [{"name": name, "args": x} for name, x in calls]},
        lambda calls: {"content": [{"type": "tool_use", "name": name, "input": x} for name, x in calls]},
        lambda calls: optikit.Reply("", tool_calls=[{"name": name, "input": x} for name, x in calls]),
    ],
)
def test_a_function_may_give_its_calls_in_another_librarys_form(message):
    rights = {row["question"]: row["answer"] for row in ROWS}

    def ask(messages, tools):
        right = rights[messages[-1]["content"]]
        return message([(right["name"], right["arguments"])] if right else [])

    assert optikit.evaluate(ROWS, tools=TOOLS, model=ask, all_rows=True).test_value == 100


def test_a_later_system_message_stays_in_its_place_and_a_new_rows_own_is_not_lost_in_silence(caplog):
    seen, late = [], {"role": "system", "content": "Now call a tool."}

    def ask(messages, tools):
        seen.append(messages)
        return "Done."

    rows = [x | {"messages": [*x["messages"][:-1], late, x["messages"][-1]]} for x in logs()]
    result = optikit.evaluate(rows, tools=TOOLS, model=ask, all_rows=True)
    assert sorted(seen, key=str) == sorted((row["messages"][:-1] for row in rows), key=str)
    predictor, (system, user) = optikit.Predictor(result, model=ask), rows[0]["messages"][:2]
    assert predictor.messages({"messages": [system, user]}) and "of its own" not in caplog.text
    assert predictor.messages({"messages": [late, user]}) and "of its own" in caplog.text


def test_a_logs_other_fields_are_not_taken_for_inputs():
    [warning] = optikit.load_task(logs(tools=TOOLS, tool_choice="required", model="m")).warnings
    assert "tool_choice" in warning and "--extra-body" in warning


def test_rows_that_another_model_answered_under_the_same_name_are_run_again(server, monkeypatch):
    def search():
        options = dict(tools=TOOLS, budget=60, out="best", **SIZES, **server.options)
        return optikit.optimize(ROWS, "race:moves=examples", **options)

    search()
    next(Path("best").rglob("result.json")).unlink()  # As if it had been killed.
    completion = server.completion
    monkeypatch.setattr(server, "completion", lambda *asked: completion(*asked) | {"model": "a newer one"})
    server.decide = lambda messages, tools: [call_of("weather", city="Nowhere")]
    result = search()
    assert (result.score, result.start_test_value) == (0, 0)


def test_a_cap_on_money_holds_by_the_servers_own_bill(server):
    prices = dict(input_price=10, output_price=10, max_money=0.5)
    result = optikit.optimize(ROWS, tools=TOOLS, budget=5000, **SIZES, **prices, **server.options)
    assert result.stop_reason == "budget" and 0.2 < 10e-6 * (server.read + server.written) <= 0.5


def test_sharegpt_calls_get_ids_that_their_results_share(server):
    def turns(*pairs):
        return [{"from": role, "value": text} for role, text in pairs]

    earlier = ("human", "Hi"), ("function_call", json.dumps(ROWS[0]["answer"])), ("observation", "dry")
    rows = [
        {
            "conversations": turns(*earlier, ("human", x["question"]), ("function_call", json.dumps(right))),
            "tools": json.dumps([tool["function"] for tool in TOOLS]),
        }
        for x in ROWS[::3]
        if (right := x["answer"])
    ]
    assert optikit.evaluate(rows, all_rows=True, **server.options).test_value == 100
    assert [x["role"] for x in with_tools(server)[0]["messages"]] == ["user", "assistant", "tool", "user"]


def test_rows_with_their_own_tools_keep_them_and_only_common_ones_are_searched(server):
    question, right = ROWS[0].values()
    rare = [tool_of(f"rare{n}", "Tells of snow.") for n in range(len(ROWS))]
    rows = [x | {"tools": [TOOLS[0], tool]} for x, tool in zip(ROWS, rare, strict=True) if x in ROWS[::3]]
    rows.append({"question": question, "answer": [], "tools": [tool_of("weather", "Tells of wind.")]})
    prompts = {"system message": "", "weather": "Tells of rain!", "weather(city)": "A city."}
    [result] = optikit.compare(rows, prompt={"new": prompts}, all_rows=True, **server.options)
    assert (len(result.test_labels), result.test_value) == (len(rows), 100)
    sent = [x["tools"] for x in with_tools(server) if x["messages"][-1]["content"] == question]
    assert sorted(sent, key=len) == [rows[-1]["tools"], [*described(TOOLS[:1], prompts), rare[0]]]
    assert right["name"] == result.tools[0]["function"]["name"] and len(result.tools) == 1


def test_variables_groups_and_an_own_metric_work_with_tools(server):
    def names_a_tool(output, right, row):
        return bool(output) == bool(right) and row["shop"] == "Acme"

    rows = [x | {"shop": "Acme", "user": f"u{n // 3}"} for n, x in enumerate(ROWS)]
    options = dict(system="You work for {shop} in {land}.", var={"land": "Wales"}, group_column="user")
    options |= dict(tools=TOOLS, metric=names_a_tool, input_column="question", out="run")
    result = optikit.evaluate(rows, **options, **SIZES, **server.options)
    assert len(set(result.test_groups)) < len(result.test_groups) and result.test_value > 0.5
    assert optikit.export(result, "request")["messages"][0]["content"] == "You work for {shop} in Wales."
    assert optikit.evaluate(rows, result="run", metric=names_a_tool).test_value == pytest.approx(2 / 3)
    assert {x["messages"][0]["content"] for x in with_tools(server)} == {"You work for Acme in Wales."}


def test_system_messages_are_compared_with_the_same_tools_and_inspect_shows_those(server):
    prompts = {"short": "Help {who}.", "long": [{"role": "system", "content": "Help all who ask."}]}
    optikit.compare(ROWS, prompt=prompts, var={"who": "Ann"}, tools=TOOLS, **SIZES, **server.options)
    assert {x["messages"][0]["content"] for x in with_tools(server)} == {"Help Ann.", "Help all who ask."}
    assert optikit.inspect_task(logs(tools=TOOLS))["tools"] == descriptions(TOOLS)


def test_workers_are_sent_histories_and_tools_whole(server):
    file = write_lines("logs.jsonl", logs(HISTORY, tools=TOOLS))
    optikit.compare(file, methods=["no-search"], seeds=2, workers=2, **SIZES, **server.options)
    assert with_tools(server) and all(x["messages"][1:5] == HISTORY for x in with_tools(server))


def test_a_reply_that_is_cut_or_only_looks_like_a_call_is_not_right(server):
    quiet = [x for x in ROWS if not x["answer"]]
    options = dict(tools=TOOLS, all_rows=True, label_column="answer")
    server.replies = lambda prompt: {"Let me think about that for a while.": 1.0}
    result = optikit.evaluate(quiet, reply_tokens=2, **options, **server.options)
    assert (result.test_value, result.truncated) == (0, len(quiet))
    result = optikit.evaluate(
        ROWS[:1], model=lambda messages, tools: json.dumps(ROWS[0]["answer"]), **options
    )
    assert result.test_value == 0 and "called no tool" in result.remarks[0]


SCHEMA = {
    "type": "object",
    "properties": {"at": {"type": "object", "properties": {"day": {"type": "string"}}}},
}
FUNCTION = {"name": "book", "description": "Books.", "parameters": SCHEMA}


@pytest.mark.parametrize(
    "tools",
    [
        [{"type": "function", "function": FUNCTION}],
        [{"type": "function", **FUNCTION}],
        [FUNCTION | {"parameters": json.loads(json.dumps(SCHEMA).replace("object", "dict"))}],
        [{"name": "book", "description": "Books.", "input_schema": SCHEMA, "cache_control": {}}],
        {"tools": [{"name": "book", "description": "Books.", "inputSchema": SCHEMA}], "nextCursor": "2"},
    ],
)
def test_tools_are_sent_in_one_form_and_come_back_in_their_own(tools):
    given = copy.deepcopy(tools)
    assert as_sent(tools) == [{"type": "function", "function": FUNCTION}]
    assert descriptions(tools) == {"book": "Books.", "book(at)": "", "book(at.day)": ""}
    changed = described(tools, {"book": "Reserves.", "book(at)": "", "book(at.day)": "A date."})
    expected = json.dumps(given).replace("Books.", "Reserves.")
    assert json.dumps(changed) == expected.replace('"string"', '"string", "description": "A date."')
    assert tools == given


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(model=lambda prompts: prompts), "cannot call tools"),
        (dict(model=lambda messages: ""), "cannot call tools"),
        (dict(chat=False), "cannot call tools"),
        (dict(tools=[]), "holds no tool"),
        (dict(tools=[TOOLS[0], TOOLS[0]]), "two tools named 'weather'"),
        (dict(tools=[{"type": "web_search"}]), "not a function with a name"),
        (dict(tools=FUNCTION), "not a list of tools"),
        (dict(tools=[FUNCTION | {"parameters": ["day"]}]), "not the JSON Schema of an object"),
        (dict(tools=TOOLS[:1]), r"calls 'trains', which is not among its tools.*write \[\]"),
        (dict(tools=None, metric="tool_call"), "needs tools"),
        (dict(metric="chrf"), "has tools, and its --metric"),
        (dict(lock="You"), "has tools, and its --lock"),
        (dict(answer="whole"), "--answer does not apply"),
        (dict(instruction="Help."), "system message is the instruction"),
        (dict(task=logs(), tools=None), "ends in a tool call.*--tools"),
        (dict(task=[ROWS[0] | {"answer": {"tool": "weather"}}, *ROWS[1:]]), "record 1 .* not a tool call"),
    ],
)
def test_what_cannot_work_is_refused_before_any_request(server, options, message):
    options = (
        dict(task=ROWS, tools=TOOLS, system=SYSTEM) | ({} if "model" in options else server.options) | options
    )
    with pytest.raises(InputError, match=message):
        optikit.optimize(**options)
    assert not server.requests


def test_the_public_sets_load_with_no_more_than_their_tools(shared_data, server):
    server.decide, folder = lambda messages, tools: [], shared_data / "tools"
    tools = folder / "metatool_tools.json"
    result = optikit.evaluate(folder / "metatool.jsonl", tools=tools, test_size=5, **server.options)
    assert result.tools == json.loads(tools.read_text()) and len(with_tools(server)[0]["tools"]) == 15
    result = optikit.evaluate(folder / "bfcl.jsonl", test_size=20, **server.options)
    assert result.test_value == 5 * result.test_labels.count("[]") > 0
    assert not re.search(r'"type": "(dict|float|tuple|any)"', json.dumps(server.requests))


def chats(reply=lambda n: "AB"[n % 2], system=lambda n: SYSTEM):
    return [
        {
            "messages": [
                {"role": "system", "content": system(n)},
                *HISTORY,
                {"role": "user", "content": f" {row['question']}"},
                {"role": "assistant", "content": reply(n)},
            ]
        }
        for n, row in enumerate(ROWS)
    ]


@pytest.mark.parametrize("reply", [lambda n: "AB"[n % 2], lambda n: f"There are {n} of them."])
def test_a_history_stays_turns_without_tools_too(server, reply):
    rows = chats(reply)
    optikit.evaluate(rows, all_rows=True, out="run", **server.options)
    sent = [body["messages"] for body in server.requests if len(body["messages"]) > 2]
    assert sorted(sent, key=str) == sorted((row["messages"][:-1] for row in rows), key=str)
    rows[0]["messages"][-2]["content"] = "And now?"
    optikit.predict("run", rows[:1])
    assert server.requests[-1]["messages"] == rows[0]["messages"][:-1]


def test_a_history_comes_after_examples_and_its_last_question_fills_the_users_message():
    seen = []

    def ask(messages):
        seen.append(messages)
        return "A"

    rows = [row | {"shop": "Acme"} for row in chats(system=lambda n: f"Desk {n}.")]
    own = [{"role": "system", "content": "Sort for {shop}."}, {"role": "user", "content": "Mail: {input}"}]
    optikit.evaluate(rows, messages=own, model=ask, shots=1, **SIZES)
    first, desk, example, _, *history, last = next(x for x in seen if len(x) == 9)
    assert (first["content"], desk["content"][:4], history) == ("Sort for Acme.", "Desk", HISTORY)
    assert example["content"].count("\nassistant: ") == 2 and re.fullmatch(r"Mail: [\w ]+", last["content"])


def test_a_model_without_turns_reads_a_history_as_lines_and_a_text_never_becomes_turns():
    seen = []

    def ask(prompts):
        seen.extend(prompts)
        return ["A"] * len(prompts)

    optikit.evaluate(chats(), model=ask, **SIZES)
    assert 'ann: Any rain in Rome\nassistant: weather({"city": "Rome"})\ntool:  none' in seen[0]
    prompt = optikit.Prompt(SYSTEM, ()).as_chat()
    assert len(prompt.messages(str(optikit.load_task(chats()).examples[0].input))) == 2


def test_cut_replies_are_no_form_that_a_better_prompt_must_keep():
    cut = [Output(answer={"cut short": "Let me"}, score=optikit.Score(0), cut=True)] * 9
    assert form_of(shapes_in(cut)[WHOLE]) is None
