import asyncio
import io
import json
import re
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool
from pathlib import Path
from types import SimpleNamespace
from typing import Literal

import dspy
import failures
import pytest
import toy_program as toy
from dspy.clients import base_lm, model_metadata
from dspy.evaluate import SemanticF1, answer_exact_match
from dspy.utils import DummyLM
from tqdm import tqdm

import optikit
from optikit.benchmarks.mock_server import MODEL, Error, MockServer
from optikit.cli.main import main
from optikit.core.user_code.sources import changes_in, snapshot, source_record
from optikit.integrations.dspy import task as dspy_task
from optikit.integrations.dspy.adapter import PlainAdapter

EXAMPLES = [dspy.Example(row).with_inputs("note") for row in toy.ROWS]
APP = """
import dspy, optikit, pydantic

class Number(pydantic.BaseModel):
    digits: str

class Find(dspy.Signature):
    "Read the note. Guess wildly. Name its number."
    note: str = dspy.InputField(desc="short")
    number: str = dspy.OutputField()

def look(word: str):
    return word.upper()

class Notes(dspy.Module):
    def __init__(self):
        self.find = dspy.Predict(Find, temperature=0.5)
        self.say = dspy.Predict("number -> answer")
        self.spare = dspy.ReAct(dspy.Signature("a -> b: Number", "Be an agent."), tools=[look])
        self.spare.react.demos = [dspy.Example(a="one")]
        self.spare._compiled = True
        self.tries = dspy.BestOfN(self.spare, 2, lambda given, said: len(said), 1)

    def forward(self, note):
        return self.say(number=self.find(note=note).number)

def model(prompts):
    spoilt = ["wildly" in x and x[-1] in "369" for x in prompts]
    return ["?" if bad else x.split()[-1] for x, bad in zip(prompts, spoilt)]

rows = [{"note": f"note {n}", "answer": str(n)} for n in range(80)]
task = optikit.from_dspy(Notes(), rows, lambda gold, pred: gold.answer == pred.answer, adapter="plain")
"""
COMMAND = [
    "app.py:task",
    "--model",
    "app.py:model",
    "--score-size",
    "12",
    "--test-size",
    "20",
    "--budget",
    "90",
]


class Notes(dspy.Module):
    def __init__(self):
        self.find = dspy.Predict(dspy.Signature("note -> number", toy.PROMPTS["find"]))
        self.say = dspy.Predict(dspy.Signature("number -> answer", toy.PROMPTS["say"]))

    def forward(self, note):
        return self.say(number=self.find(note=note).number)


def notes_with(**methods):
    """Return a module with the same predictors, and only these methods."""
    return type("Other", (dspy.Module,), {"__init__": Notes.__init__, **methods})()


def task(module=None, rows=EXAMPLES, metric=answer_exact_match, **options):
    return optikit.from_dspy(module or Notes(), rows, metric, **{"adapter": "plain", **options})


def spied(program, reply=toy.reply, method="no-search", **options):
    """Return a run's result, and the messages of each of its calls."""
    seen = []

    def model(messages):
        seen.append(messages)
        return reply("\n\n".join(turn["content"] for turn in messages))

    return toy.optimize(method, program, model=model, **options), seen


def failure_of(program, **options):
    result = failures.failure_of(toy.evaluate, program, **options)
    assert not result.finished and result.test_value is None
    return result.message


def replying(*texts):
    """Return a DSPy model that gives these replies as they are."""
    replies = iter(texts)

    def complete(request):
        message = dspy.lm15.Message.assistant(next(replies))
        return dspy.lm15.Response(None, "x", message, "stop", dspy.lm15.Usage())

    return dspy.LM("local/x", engine=SimpleNamespace(complete=complete), cache=False)


@pytest.fixture(scope="module")
def usual():
    return toy.evaluate(task()).test_value_parts


@pytest.fixture
def app(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("app.py").write_text(APP)


@pytest.mark.parametrize("method", ["race", "opro", "gepa"])
def test_the_best_is_an_optimized_copy_and_the_module_is_left_alone(method):
    module = Notes()
    module.say.lm = DummyLM([])
    before = repr(module), dict(vars(module.find))
    result = toy.optimize(method, task(module))
    assert result.test_value > result.start_test_value and type(result.best) is Notes
    assert {name: x.signature.instructions for name, x in result.best.named_predictors()} == result.prompts
    assert (repr(module), vars(module.find)) == before and not module.find.demos
    assert result.best.find.lm is None and type(result.best.say.lm) is DummyLM
    assert vars(result.best.find).keys() == vars(module.find).keys()


def test_examples_become_demos_after_the_predictors_own_and_the_copy_sends_what_was_measured(tmp_path):
    module, own = Notes(), dspy.Example(note="note 900", number="900")
    module.find.demos = [own]
    result, seen = spied(
        program := task(module), method="example-search:shots=2", budget=60, out=tmp_path / "out"
    )
    assert [turn["content"] for turn in seen[0][1:3]] == ["note 900", "900"]
    best = program.built(optikit.load_result(tmp_path / "out").program)
    assert best.dump_state() == result.best.dump_state() and best.find.demos[0] == own
    assert [(x.inputs().keys(), x.number == x.answer) for x in best.say.demos] == [(["number"], True)] * 2
    best.save(tmp_path / "best.json")
    (loaded := Notes()).load(tmp_path / "best.json")
    number = json.loads(result.test_predictions[0])["answer"]
    with dspy.context(lm=(lm := replying("1")), adapter=program.adapter):
        loaded.say(number=number)
    assert lm.history[0]["messages"] in seen
    with pytest.raises(optikit.InputError, match="not a program with the prompts predict"):
        task(dspy.ChainOfThought("note -> answer")).built(result.program)


def test_rows_share_batches_and_one_copy_of_the_module(monkeypatch):
    program, sizes, copies, copy_of = task(), [], [], dspy_task._copy_of
    monkeypatch.setattr(dspy_task, "_copy_of", lambda module: copies.append(1) or copy_of(module))
    toy.evaluate(
        program, model=lambda prompts: sizes.append(len(prompts)) or toy.model(prompts), concurrency=12
    )
    assert sizes[0] == 12 and len(copies) == 2  # The other is `best`.


def test_dspys_cache_history_and_price_list_are_not_used(monkeypatch, usual):
    touched, module, history = [], Notes(), len(base_lm.GLOBAL_HISTORY)
    monkeypatch.setitem(vars(dspy), "cache", None)
    monkeypatch.delitem(sys.modules, "litellm", raising=False)  # Another test may have imported it.
    monkeypatch.setattr(model_metadata.urllib.request, "urlopen", lambda *x, **_: touched.append(x))
    module.find.update_config(cache=True)
    assert toy.evaluate(task(module)).test_value_parts == usual
    assert not touched and len(base_lm.GLOBAL_HISTORY) == history
    assert "litellm" not in sys.modules


def test_every_model_of_the_module_gives_way_to_the_studys(usual):
    def forward(self, note):
        with dspy.context(lm=DummyLM([])):
            number = self.frozen.find(note=note).number
        return self.say(number=number, lm=self.strong)

    module = notes_with(forward=forward)
    del module.find
    module.frozen, module.strong = Notes(), DummyLM([])
    module.frozen.set_lm(DummyLM([]))
    module.frozen._compiled = True
    result = toy.evaluate(task(module))
    assert result.test_value_parts == usual and list(result.prompts) == ["say"]


def test_a_model_that_cannot_be_replaced_is_never_called_even_if_the_module_catches_everything():
    outside = DummyLM([{"x": "1"}])

    def forward(self, note):
        try:
            return outside(note)
        except BaseException:
            return Notes.forward(self, note)

    assert "The module calls dummy itself" in failure_of(task(notes_with(forward=forward)))
    assert next(outside.answers) == {"x": "1"}


async def awaiting(self, note):
    found, _ = await asyncio.gather(self.find.acall(note=note), self.find.acall(note=f"{note}!"))
    return await self.say.acall(number=found.number)


def in_parallel(self, note):
    pairs = [(self.find, {"note": text}) for text in (note, f"{note}!")]
    found, _ = dspy.Parallel(num_threads=2, disable_progress_bar=True)(pairs)
    return self.say(number=found.number)


@pytest.mark.parametrize("methods", [{"aforward": awaiting}, {"forward": in_parallel}])
def test_async_and_parallel_calls_are_metered_and_limited(methods, usual, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    module = notes_with(**methods)
    assert toy.evaluate(task(module)).test_value_parts == usual
    with MockServer(lambda text: {toy.reply(text.replace("\n", "\n\n")): 1.0}) as mock:
        result = toy.evaluate(task(module), model=MODEL, base_url=mock.url)
    assert result.test_value_parts == usual and result.total_tokens == mock.read + mock.written
    assert "more than 1 calls" in failure_of(task(module, max_calls=1))


def test_a_row_survives_another_rows_parallel_calls_while_it_makes_a_progress_bar(usual):
    def forward(self, note):
        bars = [kind.__new__(kind) for kind in (tqdm, dspy.utils.parallelizer.tqdm.tqdm)]
        answer = in_parallel(self, note)
        for bar in bars:
            bar.__init__(disable=True)
        return answer

    assert toy.evaluate(task(notes_with(forward=forward))).test_value_parts == usual


def test_tqdm_is_left_as_it_was(usual):
    with tqdm(total=1, file=io.StringIO()) as bar:
        assert toy.evaluate(task(notes_with(forward=in_parallel))).test_value_parts == usual
        assert type(tqdm._instances) is weakref.WeakSet and bar in tqdm._instances


@pytest.mark.filterwarnings("ignore:dspy.TwoStepAdapter is deprecated")
def test_the_second_model_of_a_two_step_adapter_is_refused():
    assert "calls dummy itself" in failure_of(task(adapter=dspy.TwoStepAdapter(DummyLM([]))))


POOL = ThreadPoolExecutor(2)


def in_thread(work):
    found = []
    (thread := threading.Thread(target=lambda: found.append(work()))).start()
    thread.join()
    return found[0]


def in_new_pool(work):
    with ThreadPoolExecutor() as pool:
        return next(pool.map(lambda _: in_thread(work), [0]))


@pytest.fixture
def configured_lm(monkeypatch):
    monkeypatch.setitem(sys.modules["dspy.dsp.utils.settings"].main_thread_config, "lm", lm := DummyLM([]))
    return lm


@pytest.mark.parametrize("run", [in_thread, in_new_pool, lambda work: POOL.submit(work).result()])
def test_calls_from_the_modules_own_threads_are_metered(run, usual, configured_lm, monkeypatch):
    def forward(self, note):
        made_here = dspy.Predict(self.say.signature)
        return run(lambda: made_here(number=self.find(note=note).number))

    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    module, before = notes_with(forward=forward), (threading.Thread.start, ThreadPoolExecutor.submit)
    with MockServer(lambda text: {toy.reply(text.replace("\n", "\n\n")): 1.0}) as mock:
        result = toy.evaluate(task(module), model=MODEL, base_url=mock.url)
    assert result.test_value_parts == usual and result.total_tokens == mock.read + mock.written
    assert (threading.Thread.start, ThreadPoolExecutor.submit) == before
    assert run(lambda: dspy.settings.lm) is configured_lm and not configured_lm.history


def test_a_thread_that_belongs_to_no_row_cannot_reach_the_configured_model(configured_lm):
    with ThreadPool(1) as pool:
        module = notes_with(forward=lambda self, note: pool.apply(Notes.forward, (self, note)))
        assert "its row is not known" in failure_of(task(module)) and not configured_lm.history


@dataclass
class Stage:
    predictor: dspy.Predict


@pytest.mark.parametrize(
    ("hold", "find", "name"),
    [
        (lambda x: {"last": [x]}, lambda held: held["last"][0], "held[last][0]"),
        (lambda x: [[None, (x,)]], lambda held: held[0][1][0], "held[0][1][0]"),
        (lambda x: [Stage(x)], lambda held: held[0].predictor, "held[0].predictor"),
    ],
)
def test_a_predictor_is_searched_wherever_the_module_keeps_it(hold, find, name, caplog):
    module = notes_with(forward=lambda self, note: self.say(number=find(self.held)(note=note).number))
    module.held, module.frozen = hold(vars(module).pop("find")), [[Notes()]]
    module.frozen[0][0]._compiled = True
    find(module.held).lm = DummyLM([])
    result = toy.optimize("example-search:shots=1", task(module), budget=48)
    assert list(result.prompts) == ["say", name] and result.test_value == 1
    assert len(find(result.best.held).demos) == 1 and not find(module.held).demos
    assert f"{name} will be searched" in caplog.text


def test_a_models_failure_passes_through_dspy_and_is_not_retried():
    asked = []

    def model(prompts):
        asked.extend(prompts)
        raise optikit.Outage("It is down.")

    best_of = dspy.BestOfN(Notes(), N=3, reward_fn=lambda *_: 0, threshold=1)
    assert "It is down." in failure_of(task(best_of), model=model)
    assert len(asked) == len(set(asked))


def test_the_copies_that_best_of_n_makes_are_optimized_too():
    result = toy.optimize(
        "example-search:shots=1", task(dspy.BestOfN(Notes(), 2, lambda *_: 0, 1)), budget=48
    )
    assert result.test_value == 1 and list(result.prompts) == ["module.find", "module.say"]


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with MockServer(lambda text: {'{"answer": "7"}': 1.0}) as mock:
        yield mock


def sent_by(module, server, adapter="plain", **options):
    """Return the result, and the bodies of the requests for one row."""
    result = toy.evaluate(task(module, adapter=adapter), model=MODEL, base_url=server.url, **options)
    asked = [(re.findall(r"note \d+", x["messages"][-1]["content"]), x) for x in server.answered]
    return result, [body for notes, body in asked if notes and notes == asked[-1][0]]


def asking(**config):
    return dspy.Predict("note -> answer", **config)


def with_own_model(**settings):
    (predictor := asking()).set_lm(DummyLM([]).copy(**settings))
    return predictor


def in_warmer_context(self, note):
    with dspy.context(lm=dspy.settings.lm.copy(temperature=0.9)):
        return self.say(number=note)


@pytest.mark.parametrize(
    ("module", "temperatures"),
    [
        (asking(), [0.2]),
        (asking(temperature=0), [0]),
        (asking(temperature=0.4), [0.4]),
        (asking(n=3), [0.7] * 3),
        (dspy.BestOfN(asking(), 3, lambda *_: 0, 1), [1] * 3),
        (notes_with(forward=in_warmer_context), [0.9]),
        (with_own_model(temperature=0.5, n=2), [0.5] * 2),
    ],
)
def test_a_modules_own_temperature_and_n_reach_the_server(server, module, temperatures):
    _, bodies = sent_by(module, server, temperature=0.2)
    assert [body["temperature"] for body in bodies] == temperatures
    assert len({body.get("seed") for body in bodies}) == len(bodies)


def test_sampled_replies_are_cached_only_for_the_same_seed(server):
    counts = []
    for seed in (1, 1, 2):
        sent_by(asking(temperature=1), server, seed=seed, cache=True)
        counts.append(sum("seed" in body for body in server.answered))
    assert 0 < counts[0] == counts[1] == counts[2] / 2


def test_the_json_adapters_schema_reaches_the_server_unless_that_rejects_it(server):
    _, [body] = sent_by(asking(), server, dspy.JSONAdapter())
    assert body["response_format"]["json_schema"]["schema"]["required"] == ["answer"]
    server.answered.clear()
    server.fault = lambda _, body: Error(400, "No json_schema here") if "response_format" in body else None
    result, [body] = sent_by(asking(), server, dspy.JSONAdapter())
    assert "response_format" not in body and "rejects the program's response format" in str(result.remarks)


@pytest.mark.parametrize(("temperature", "distinct"), [(None, 1), (1e-6, 1), (1.5, 3)])
def test_a_local_model_draws_each_try_at_the_modules_temperature(tiny, temperature, distinct):
    def forward(self, note):
        tries = [self.find(note=note, config=dict(temperature=temperature)) for _ in range(3)]
        return len({x.number for x in tries})

    program = task(notes_with(forward=forward), metric=lambda _, count: count)
    result = toy.evaluate(program, model=tiny("llama"), reply_tokens=6, score_size=2, test_size=2)
    assert result.test_value == distinct


def test_a_model_that_cannot_take_a_modules_settings_is_named(caplog):
    def settled(messages):
        return "7"

    toy.evaluate(task(asking(temperature=1, response_format={"type": "json_object"})), model=settled)
    assert caplog.text.count("settled takes no temperature") == 1 and "no response format" in caplog.text


def test_a_predictor_that_is_called_twice_shows_its_last_call():
    def forward(self, note):
        return self.steps["say"](number=f"again {self.steps['say'](number=note).answer}")

    module = notes_with(forward=forward)
    module.steps = {"say": vars(module).pop("say")}
    result = toy.optimize("example-search:shots=1", task(module), budget=48)
    assert result.best.steps["say"].demos[0].number.startswith("again") and "steps[say]" in result.prompts
    assert "No row used the prompt 'find'" in " ".join(result.remarks)


@pytest.mark.parametrize("empty", ["", " "])
def test_an_empty_instruction_starts_as_dspys_default_sentence(empty):
    module = dspy.Predict("note -> answer")
    module.signature.instructions = empty
    result, seen = spied(task(module, toy.ROWS))
    assert result.prompts == {"self": seen[0][0]["content"]} and "Given the fields" in result.prompts["self"]
    assert result.test_value == 1


@pytest.mark.parametrize(
    ("adapter", "form"),
    [
        (None, "<plan>Read.</plan><answer>N</answer>"),
        (dspy.ChatAdapter(), "[[ ## plan ## ]]\nRead.\n[[ ## answer ## ]]\nN"),
        (dspy.JSONAdapter(), '{"plan": "Read.", "answer": "N"}'),
        (PlainAdapter(), "plan: Read.\nanswer: N"),
    ],
)
def test_chain_of_thought_runs_and_shows_examples_in_the_configured_adapter(adapter, form):
    def reply(text):
        *shown, number = re.findall(r"note (\d+)", text)
        return form.replace("N", number if "".join(text.split()).count("Read.") == len(shown) > 0 else "0")

    rows = [{"note": f"note {n}", "answer": str(n * (n % 2))} for n in range(80)]
    with dspy.context(adapter=adapter):
        program = task(dspy.ChainOfThought("note -> answer"), rows, adapter=None)
    result, seen = spied(program, reply, "example-search:shots=1", budget=48)
    assert (
        type(program.adapter) is type(adapter or dspy.XMLAdapter())
        and not result.failed_rows
        and result.start_test_value > 0
    )
    assert any(turn["role"] == "assistant" and "Read." in turn["content"] for x in seen for turn in x)


@pytest.mark.parametrize("adapter", [dspy.JSONAdapter(), "plain", None])
def test_react_calls_its_tools_and_its_trace_can_be_shown(adapter):
    def double(number: int):
        return f"gave {2 * number}"

    def reply(text):
        last = text.rpartition("note ")[2]
        found = re.search(r"gave (\d+)", last)
        args = {"answer": found[1]} if found else {"number": int(re.match(r"\d+", last)[0])}
        calls = {"tool_calls": [{"name": "submit" if found else "double", "args": args}]}
        if adapter is None:
            return f"<next_thought>Go.</next_thought><tool_calls>{json.dumps(calls)}</tool_calls>"
        if adapter == "plain":
            return f"next_thought: Go.\ntool_calls: {json.dumps(calls)}"
        return json.dumps({"next_thought": "Go.", "tool_calls": calls})

    rows = [{"note": f"note {n}", "answer": str(2 * n)} for n in range(30)]
    program = task(dspy.ReAct("note -> answer", tools=[double]), rows, adapter=adapter)
    result, seen = spied(program, reply, "example-search:shots=1", budget=12, score_size=4, test_size=4)
    assert result.test_value == 1 and "`double`" in result.prompts["react"]
    assert any(x[2]["role"] == "assistant" and "submit" in x[2]["content"] for x in seen if x[2:])


def test_a_modules_own_demos_are_left_out_of_the_test_set(caplog):
    rows = [
        dspy.Example(question=f"Code of gate {n}?", answer=str(7000 + 13 * n)).with_inputs("question")
        for n in range(24)
    ]
    module = dspy.LabeledFewShot(k=16).compile(dspy.Predict("question -> answer"), trainset=rows)

    def asked_by(module):
        asked = set()

        def copies_from_a_demo(messages):
            _, *turns, question = (turn["content"] for turn in messages)
            asked.add(question)
            return dict(zip(turns[::2], turns[1::2], strict=True)).get(question, "?")

        result = optikit.evaluate(task(module, rows), model=copies_from_a_demo, cache=False)
        assert result.test_value == 0
        return asked

    usual, demos = asked_by(dspy.Predict("question -> answer")), {demo.question for demo in module.demos}
    assert usual & demos and asked_by(module) == usual - demos
    assert f"Test rows left out because your prompt shows them: {len(usual & demos)}." in caplog.text


def test_images_are_refused():
    module = notes_with(forward=lambda self, note: self.see(photo=dspy.Image("data:image/png;base64,AAAA")))
    module.see = dspy.Predict("photo: dspy.Image -> answer")
    assert "image content" in failure_of(task(module))


def five(gold, pred, trace, pred_name, pred_trace):
    assert (trace, pred_name, pred_trace) == (None, None, None) and gold.inputs().keys() == ["note"]
    return dspy.Prediction(score=gold.answer == pred.answer, feedback=f"Say {gold.answer}, please.")


async def later(example, pred):
    return float(example.answer == pred.answer)


@pytest.mark.parametrize(
    "metric", [five, later, lambda x, y, trace=None: optikit.Score(x.answer == y.answer)]
)
def test_every_form_of_metric_gives_the_same_scores(metric, usual):
    assert toy.evaluate(task(rows=toy.ROWS, metric=metric)).test_value_parts == usual and 0 < sum(usual) < 30


def test_a_metrics_feedback_and_the_calls_reach_the_helper():
    _, seen = spied(task(metric=five), method="race:moves=propose")
    request = next(x[-1]["content"] for x in seen if "<prompt name=" in x[-1]["content"])
    assert re.search(r'Input to find: {"note": "note \d+"}\nIts reply: {"number"', request)
    assert re.search(r"Feedback: .*Say \d+, please", request)


def judged(example, pred, trace=None):
    try:
        return dspy.Predict("answer -> good: bool")(answer=pred.answer).good
    except Exception:
        return 0


def test_a_metrics_predictors_call_the_judge(usual):
    def judge(messages):
        return str(messages[-1]["content"].isdigit())

    result = toy.evaluate(task(metric=judged), judge_model=judge)
    assert result.test_value_parts == usual and result.total_tokens > toy.evaluate(task()).total_tokens


def test_a_module_can_be_the_metric():
    rows = [dspy.Example(question=x["note"], response=x["answer"]).with_inputs("question") for x in toy.ROWS]
    program = task(dspy.Predict("question -> response"), rows, SemanticF1())
    result = toy.evaluate(program, judge_model=lambda messages: "plan: Look.\nrecall: 0.5\nprecision: 0.5")
    assert (result.test_value, result.metric) == (0.5, "SemanticF1")


def test_a_judges_failure_is_never_a_score():
    assert "cannot read its judge's reply 'Hm'" in failure_of(
        task(metric=judged), judge_model=lambda messages: "Hm"
    )
    assert "no usable answer" in failure_of(task(metric=judged), judge_model=lambda messages: "")
    assert "not a finite number" in failure_of(task(metric=lambda x, y: dspy.Prediction(feedback="Hm")))


def test_a_metric_with_a_model_of_its_own_is_refused():
    def metric(example, pred):
        with dspy.context(lm=outside):
            return judged(example, pred)

    outside = DummyLM([{"good": True}])
    assert "judge_model" in failure_of(task(metric=metric)) and next(outside.answers) == {"good": True}


@pytest.mark.parametrize(
    ("rows", "inputs"),
    [(EXAMPLES, None), (toy.ROWS, "note"), ([x.with_inputs("note", "answer") for x in EXAMPLES], ["note"])],
)
def test_the_module_never_gets_the_right_answer(rows, inputs):
    given = set()
    module = notes_with(forward=lambda self, **row: given.update(row) or Notes.forward(self, row["note"]))
    toy.evaluate(task(module, rows, inputs=inputs, test_rows=rows[:30]), test_size=None)
    assert given == {"note"}


def test_a_file_gives_the_rows_and_predict_takes_new_ones_without_answers(tmp_path):
    (file := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, toy.ROWS)))
    result = toy.optimize("race:moves=rules", program := task(rows=file))
    new = [{"note": "note 300", "id": 1}, dspy.Example(note="note 301")]
    assert optikit.predict(result, new, task=program, model=toy.model) == [
        {"answer": "300"},
        {"answer": "301"},
    ]
    assert optikit.export(result) == result.prompts
    with pytest.raises(optikit.InputError, match="adapter"):
        optikit.export(result, "messages")


def uncopyable():
    module = Notes()
    module.both = [module.find, threading.Lock()]
    del module.find
    return module


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (dict(module=Notes), "not a DSPy module"),
        (dict(module=dspy.BestOfN(dspy.Module(), 1, max, 1)), "no predictor to optimize"),
        (dict(module=uncopyable()), "cannot be copied"),
        (dict(module=notes_with(forward=lambda self, **row: 0), rows=toy.ROWS), "cannot tell which"),
        (dict(module=notes_with(forward=lambda self, note, answer: 0), rows=toy.ROWS), "might be the right"),
        (dict(module=notes_with(forward=lambda self, a, note="": 0), rows=toy.ROWS), "might be the right"),
        (dict(rows=[{"text": "a"}]), "No row has the input 'note'. The rows have text"),
        (dict(inputs=["nose"]), "No row has the input 'nose'"),
        (dict(rows=["a", "b"]), "no named fields"),
        (dict(rows=[]), "no rows"),
        (dict(metric="accuracy"), "not a DSPy metric"),
        (dict(metric=lambda output: 1), "not a DSPy metric"),
        (dict(adapter="xml"), "not a DSPy adapter"),
    ],
)
def test_bad_input_is_explained_in_one_line(arguments, message):
    with pytest.raises(optikit.InputError, match=message) as raised:
        task(**arguments)
    assert "\n" not in str(raised.value)


def test_dspy_is_imported_only_when_needed():
    code = "import optikit, sys; optikit.from_dspy; sys.exit('dspy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def sources_of(code):
    exec(code, names := {"__name__": "app"})
    return snapshot(names["task"].sources["the program"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("(note=note)", "(note=note.lower())"),
        ('desc="short"', 'desc="long"'),
        ("number: str", "number: int"),
        ("digits: str", "digits: int"),
        ("word.upper()", "word.lower()"),
        ("Be an agent.", "Be brief."),
        ('a="one"', 'a="two"'),
        ("0.5", "0.6"),
        ("= True", "= True; self.say.lm = dspy.utils.DummyLM([]).copy(n=2)"),
        ("len(said)", "len(given)"),
        ('adapter="plain"', "adapter=dspy.JSONAdapter()"),
        ('adapter="plain"', 'adapter="plain", inputs=["note", "answer"]'),
    ],
)
def test_an_edit_of_any_part_of_the_module_is_seen(old, new):
    record = source_record(sources_of(APP), sources_of(APP))
    assert not record["state"] and changes_in(record, sources_of(APP.replace(old, new)))


def test_a_stored_run_is_reused_by_a_new_process_until_the_module_is_edited(app, capsys):
    command = ["evaluate", *COMMAND, "--out", "out"]
    code = f"from optikit.cli.main import main; raise SystemExit(main({command}))"
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
    assert main(command) == 0 and "This is a stored run" in "".join(capsys.readouterr())
    Path("app.py").write_text(APP.replace('desc="short"', 'desc="long"'))
    assert main(command) == 0 and re.search(r"the program \(.*self\.find", "".join(capsys.readouterr()))


def test_workers_give_the_same_results(app):
    options = dict(model="app.py:model", score_size=12, test_size=20, budget=400)
    alone, apart = (
        optikit.compare("app.py:task", ["no-search", "race:moves=edit"], workers=count, **options)
        for count in (1, 2)
    )
    assert [(x.program, x.test_value) for x in alone] == [(x.program, x.test_value) for x in apart]
    assert apart[1].test_value == 1 and isinstance(apart[1].best, dspy.Module)


class Sorted(dspy.Signature):
    """Sort it."""

    text: str = dspy.InputField()
    team: Literal["billing", "delivery"] = dspy.OutputField(desc="Who answers.")
    tags: list[str] = dspy.OutputField()


@pytest.mark.parametrize(
    "reply",
    ['team: billing\ntags: ["a"]', 'It is Billing.\n**Tags:** ["a"]', 'team: billing\ntags: ["a"]\nteam: x'],
)
def test_the_plain_adapter_reads_loose_replies(reply):
    assert PlainAdapter().parse(Sorted, reply) == {"team": "billing", "tags": ["a"]}
    assert "team: Who answers. One of billing, delivery." in PlainAdapter().format_system_message(Sorted)


@pytest.mark.parametrize(
    "reply",
    [
        *("billing", "team: billing or delivery\ntags: []", "team: billing\ntags: 3", "billing\ntag\u017f:"),
        *("team: not billing\ntags: []", "team: It does not look like billing.\ntags: []"),
        pytest.param("team: billing\ntags: " + "[" * 2000, id="deep"),
    ],
)
def test_the_plain_adapter_never_guesses(reply):
    with pytest.raises(dspy.AdapterParseError):
        PlainAdapter().parse(Sorted, reply)


def test_the_manuals_example_runs(tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs" / "programs.md").read_text(encoding="utf-8")
    example, use = re.findall(r"^```py\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    monkeypatch.chdir(tmp_path)
    rows = [{"question": f"Where is shop {n}?", "answer": "Oslo"} for n in range(40)]
    Path("questions.jsonl").write_text("\n".join(map(json.dumps, rows)))
    names = {"model": lambda messages: "Oslo"}
    exec(example.replace('"openai:NAME"', "model"), names)
    assert names["result"].test_value == 1
    with dspy.context(lm=replying("Bergen")):
        exec(use, names)
    assert "Bergen" in capsys.readouterr().out and Path("optimized.json").exists()
