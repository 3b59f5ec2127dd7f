"""As test_fuzz.py, for tools, histories, Jinja, what models reply, and stored rows and trials."""

import json
import tempfile
from fractions import Fraction
from pathlib import Path

import jinja2
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scripted import optimize
from test_fuzz import made_of, or_refused, saved

import optikit
from optikit.answers.final_number import final_number
from optikit.answers.lists import listed_labels, right_labels
from optikit.data.message_rows import tools_of, turns_of
from optikit.data.tools.calls import calls_in, first_accepted
from optikit.data.tools.toolbox import as_sent, described, descriptions, read_tools
from optikit.data.variables import partly_rendered, rendered, variables_in
from optikit.editing.helper_replies import all_tagged, fenced, listed
from optikit.metrics.judge import AboveScale, _graded
from optikit.metrics.options import Scale
from optikit.metrics.tool_calls import calls_wanted, tool_call
from optikit.models.messages import Chat, Reply, tool_calls_in
from optikit.strategies.race.reflection import advice_in

# For tests that run a search or read a stored one.
FEWER = settings(max_examples=settings().max_examples // 5, report_multiple_bugs=False)
ODD = st.sampled_from(
    [None, True, 0, -1, 2.5, "", " ", "a", "\ud800", "{", [], {}, [[]], [{}], ["a"], {"a": 1}]
)


def places(value, path=()):
    yield path
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield from places(value[key], (*path, key))


@st.composite
def damaged(draw, *samples, most=2):
    """Random JSON is refused at once, so a sample has only a few parts removed, replaced or quoted."""
    holder = json.loads(json.dumps([draw(st.sampled_from(samples))]))
    for _ in range(draw(st.integers(0, most))):
        *outer, key = draw(st.sampled_from(list(places(holder))[1:]))
        parent = holder
        for step in outer:
            parent = parent[step]
        how = draw(st.sampled_from(["replace", "replace", "quote", "remove"]))
        if how == "remove" and outer:
            del parent[key]
        else:
            parent[key] = json.dumps(parent[key]) if how == "quote" else json.loads(json.dumps(draw(ODD)))
    return holder[0]


def is_sendable(value):
    return json.dumps(value, ensure_ascii=False, allow_nan=False).encode()


STOPS = {"type": "list", "items": {"anyOf": [{"properties": {"a": {"description": "A."}}}, {"$ref": "#"}]}}
SCHEMA = {"type": "object", "properties": {"city": {"type": "str", "description": "Where."}, "stops": STOPS}}
TOOL = {"name": "go", "description": "Goes.", "parameters": SCHEMA}
TOOLS = damaged(
    [{"type": "function", "function": TOOL}, {"name": "stay"}],
    {"tools": [{"name": "go", "inputSchema": SCHEMA}]},
    [TOOL, {"name": "go(city)"}],
    {"go": "Goes.", "stay": ""},
)


@given(TOOLS)
def test_each_description_of_a_tool_has_a_name_under_which_it_can_be_changed(content):
    with saved(content) as file, or_refused():
        tools = read_tools(file)
        assert is_sendable(sent := as_sent(tools))
        assert (as_sent(sent), descriptions(sent)) == (sent, descriptions(tools))
        assert described(tools, descriptions(tools)) == tools
        for name in descriptions(tools):
            changed = described(tools, {name: "New."})
            assert descriptions(changed) == descriptions(tools) | {name: "New."}
            assert json.dumps(changed).count("New.") == 1


CALL = {"name": "go", "arguments": {"city": "Rome", "stops": [1, {"a": None}]}}
SENT_CALL = {"id": "1", "type": "function", "function": {"name": "go", "arguments": '{"city": "Rome"}'}}
CALLING = [
    {"role": "assistant", "content": None, "tool_calls": [SENT_CALL, CALL]},
    {"role": "assistant", "content": "So.", "function_call": CALL},
]
CALLS = damaged([CALL, SENT_CALL, "stay"], [{"go": {"city": ["Rome", ""], "at": [{"a": [1, 2]}]}}], *CALLING)


@given(CALLS, CALLS)
def test_the_right_calls_get_full_marks_and_any_others_a_score(right, other):
    with or_refused():
        wanted = calls_wanted(right := json.dumps(right))
        assert calls_in([call.to_json() for call in wanted]) == wanted
        made = [x._replace(arguments=first_accepted(x.arguments)) if x.lists_values else x for x in wanted]
        assert tool_call(json.dumps([call.in_chat_form("1") for call in reversed(made)]), right) == 100
        score = tool_call(json.dumps(other), right)
        assert score == (0 if score.feedback else 100)


PARTS = [{"type": "text", "text": "So."}, {"type": "tool_use", "id": "1", "name": "go", "input": {"a": 1}}]


@given(damaged(*CALLING, {"role": "assistant", "content": PARTS}))
def test_the_calls_of_any_reply_can_be_sent_back(message):
    assume(isinstance(message, dict))
    calls = tool_calls_in(message)
    assert is_sendable(calls)
    assert all(isinstance(x, str) for call in calls for x in (call["id"], *call["function"].values()))
    assert tool_calls_in(Reply("", tool_calls=calls).message) == calls
    assert all(call["function"]["name"] in Chat([message]) for call in calls)


OPENAI = [
    {"role": "system", "content": "Help."},
    {"role": "user", "content": [{"type": "text", "text": "To Rome"}], "name": "ann"},
    CALLING[0],
    {"role": "tool", "tool_call_id": "1", "content": {"seats": 2}},
    CALLING[1],
    {"role": "user", "content": "And back"},
]
SHAREGPT = [
    {"from": "human", "value": "To Rome"},
    {"from": "function_call", "value": json.dumps(CALL)},
    {"from": "observation", "value": "2"},
    {"from": "human", "value": "And back", "weight": 0},
]
LOGS = damaged(
    {"messages": [*OPENAI, {"role": "assistant", "content": "No."}]},
    {"messages": [*OPENAI, CALLING[0]], "tools": [{"name": "go", "description": "Goes."}]},
    {"conversations": [*SHAREGPT, {"from": "gpt", "value": "No."}]},
    {"conversations": [*SHAREGPT, SHAREGPT[1]], "tools": json.dumps([TOOL])},
)


@given(LOGS)
def test_any_log_gives_turns_that_can_be_sent(row):
    with saved([row]) as file, or_refused():
        for text, right in optikit.load_task(file, instruction="Help.", free_text=True).examples:
            turns = turns_of(text)
            assert is_sendable([text, right, turns, tools_of(text), Chat(turns)])
            assert {x["role"] for x in turns} <= {"system", "user", "assistant", "tool"}
            assert all(x["id"] for turn in turns for x in turn.get("tool_calls", ()))


@pytest.mark.parametrize("key", ["tool_calls", "function_call"])
@pytest.mark.parametrize("calls", [[SENT_CALL], CALL, []])
def test_calls_that_a_log_keeps_in_a_text_are_read_alike(key, calls):
    def read(written):
        turn = {"role": "assistant", "content": "So.", key: written}
        rows = [{"messages": [OPENAI[1], turn, OPENAI[-1], turn]}, {"messages": [OPENAI[1], CALLING[0]]}]
        return [(x, turns_of(x), right) for x, right in optikit.load_task(rows, tools=[TOOL]).examples]

    assert read(json.dumps(calls)) == read(calls)


VALUES = {"a": "x {b} {{ b }}", "b": "", "n": "2", "c": '{"d": [1, 2]}'}
DATA = {"n": 2, "c": {"d": [1, 2]}}
EXPRESSIONS = st.recursive(
    st.sampled_from(["a", "b", "n", "c", "c.d", "c.d.e", "c['d']", "1", "'%s'", "[]", "none", "1e999"]),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from(["+", "*", "**", "%", "~", "or", "<"]), inner)
        | st.builds("{}|{}".format, inner, st.sampled_from(["upper", "length", "int", "join('-')", "list"]))
    ),
    max_leaves=3,
)
TEMPLATES = st.recursive(
    st.sampled_from(["Sort.", "\n", "{# no #}", "{% raw %}{{ a }}{% endraw %}"])
    | EXPRESSIONS.map("{{{{ ({}) }}}}".format),
    lambda inner: (
        st.builds("{}{}".format, inner, inner)
        | st.builds("{{% if {} %}}{}{{% else %}}{}{{% endif %}}".format, EXPRESSIONS, inner, inner)
        | st.builds("{{%- for x in {} %}}{{{{ x }}}}{}{{% endfor %}}".format, EXPRESSIONS, inner)
    ),
    max_leaves=4,
)


@given(TEMPLATES)
def test_a_template_renders_as_in_jinja_itself_also_in_two_steps(text):
    with or_refused():
        ours = rendered(text, VALUES, DATA)
        assert ours == jinja2.Template(text, keep_trailing_newline=True).render(VALUES | DATA)
        if "a" in variables_in(text):
            partly = partly_rendered(text, {name: VALUES[name] for name in "bnc"}, DATA)
            assert rendered(partly, {"a": VALUES["a"]}, {}) == ours


@given(
    made_of(
        *("{{", "}}", "{%", "%}", "{#", "#}", "{a}", "{{ a }}", "{{ c.d }}", "{{ c.d.e|upper }}", "{c.d}"),
        *("{% if a %}", "{% endif %}", "{% break %}", "{% set a = 1 %}", "{% raw %}", "{% endraw %}"),
        *('"k":', "a", "|", ".", " ", "\n", "(", "1"),
    )
)
def test_any_chat_prompt_shows_the_row(system):
    rows = [{"text": f"Note {n}", "a": "x", "c": {"d": n}, "label": "xy"[n % 2]} for n in range(2)]
    messages = [{"role": "system", "content": f"Sort. {system}"}, {"role": "user", "content": "{text}"}]
    with or_refused():
        task = optikit.load_task(rows, messages=messages, label_column="label")
        sent = task.conversation.messages(task.instruction, (), task.examples[0].input, ("", ""))
        assert [sent[0]["content"][:5], sent[1]["content"]] == ["Sort.", "Note 0"]


TAGS = [f"<{end}{tag}>" for tag in ("rule", "RULE", "blame", "drop", "think") for end in ("", "/")]
CHATTER = made_of(
    *TAGS, '<prompt name="a">', "</prompt>", "```", "\n", "- ", "1. ", '"', "Be kind.", "Sorry,"
)
SENTENCES = made_of("be kind", "\n", " ", "<b>", "{x}", "é", most=4).map("Do {}.".format)


@given(CHATTER)
def test_what_is_taken_from_a_helper_is_what_it_wrote(reply):
    assert all(text and text in reply for text in listed(reply))
    assert fenced(reply, "Sort.") in reply
    rules, *quoted = advice_in(reply, ["a", "b"])
    assert {rule.prompt for rule in rules} <= {"a", "b"}
    for text in [rule.text for rule in rules] + [x for texts in quoted for x in texts]:
        assert len(text.splitlines()) == 1
        assert text.strip()


@given(st.lists(SENTENCES, max_size=3), st.sampled_from(["", "Here: ", "<think><rule>No.</rule></think>"]))
def test_each_text_between_tags_is_found(texts, before):
    reply = before + "".join(f"<rule> {text}\n</rule> and " for text in ["Your rule", *texts])
    assert all_tagged(reply, "rule", "Write <rule>your rule</rule>.") == texts


@given(made_of(*"0129.,-/ e'^:$½٣²=\n", "000", "\\frac{", "}{", "}", "\\boxed{", "Answer: "))
def test_a_number_is_read_again_from_its_own_text(reply):
    if (found := final_number(reply)) and isinstance(found.value, Fraction):
        mark = "," if "," in found.text else "."
        assert final_number(found.text, mark).value == found.value


KNOWN = {x: x for x in ("card", "late fee", "bed, bath", "c++", "配送")}


@given(made_of(*KNOWN, *',;:.|\n[]{}"( \0', "- ", "not ", "none", "<a>", "true", "İ"))
def test_any_list_of_labels_is_the_same_as_json(reply):
    for labels in listed_labels(reply, KNOWN) or {}, right_labels(reply):
        assert listed_labels(json.dumps(list(labels.values())), KNOWN) == labels


@given(
    st.lists(st.sampled_from(list(KNOWN)), min_size=1, unique=True),
    st.sampled_from([", ", "; ", "\n", " | ", "\n- ", "、", " and "]),
    st.sampled_from(["{}", "Labels: {}", "{}.", "<labels>{}</labels>", "{}\nConfidence: high"]),
)
def test_the_labels_that_a_reply_lists_are_found(labels, between, around):
    assert list(listed_labels(around.format(between.join(labels)), KNOWN)) == labels


@given(
    made_of("Grade: ", "**", "/", "5", "10", "0", ".", " ", "\n", "٣", "Fine. ", "9" * 5000, "x" * 90),
    st.integers(0, 12),
    st.sampled_from([Scale(1, 5), Scale(0, 10)]),
)
def test_only_the_grade_that_ends_a_reply_counts(reasons, grade, scale):
    reply = f"{reasons}\n**Grade:** {grade}"
    if grade > scale.high:
        with pytest.raises(AboveScale):
            _graded(reply, scale)
    else:
        assert _graded(reply, scale) == (scale.percent(grade) if grade >= scale.low else None)
        assert _graded(f"{reply}\nOr not.", scale) is None


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return Path(optimize("no-search", out=tmp_path_factory.mktemp("out"), test_size=2).folder)


def cut(text):
    return st.integers(0, len(text)).map(lambda end: text[:end])


def with_odd_rows(text):
    return damaged(json.loads(text)).map(json.dumps)


@pytest.mark.parametrize("damage", [cut, with_odd_rows])
@FEWER
@given(st.data(), st.sampled_from([None, "wrong"]), st.sampled_from(["csv", "json", "html"]))
def test_damaged_rows_are_listed_or_refused(run, damage, data, only, suffix):
    whole = (file := run / "rows.json").read_text()
    file.write_text(data.draw(damage(whole)))
    try:
        with or_refused():
            found = optikit.rows(run, only, out=run / f"listed.{suffix}")
            assert all(row in json.loads(file.read_text())["rows"] for row in found)
    finally:
        file.write_text(whole)


SPACE = optikit.Float(-5, 5)


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    search = optikit.AskTell(SPACE, "random", out=(out := tmp_path_factory.mktemp("trials")), budget=4)
    search.tell(point=1.0, value=1.0)
    search.tell(*search.ask(), 2.0)
    search.ask()
    return (out / "trials.jsonl").read_text().splitlines()


def with_broken_lines(lines):
    broken = (st.just(x) | cut(x) | st.just(f"{x}\n{x}") | ODD.map(json.dumps) for x in lines)
    return st.tuples(*broken)


@FEWER
@given(st.data())
def test_damaged_trials_are_continued_or_refused(trials, data):
    with tempfile.TemporaryDirectory() as out, or_refused():
        (Path(out) / "trials.jsonl").write_text("\n".join(data.draw(with_broken_lines(trials))))
        search = optikit.AskTell(SPACE, "random", out=out, budget=4)
        for _ in range(6):
            for trial in search.pending + search.ask():
                search.tell(trial, trial.point**2)
        assert search.done
        assert -5 <= search.result().best <= 5
