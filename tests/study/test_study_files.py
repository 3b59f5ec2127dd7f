import json
import tomllib
from importlib.metadata import entry_points
from pathlib import Path

import pytest
from scripted import INSTRUCTION, ScriptedModel, weather

import optikit
from optikit import InputError, baselines, benchmarks
from optikit.study.study_file import find_study_file, read_study_file

PAPER8 = ["task019", "task021", "task022", "task050", "task069", "task137", "task139", "task195"]
QUICK8 = ["task050", "task109", "task195", "task363", "task429", "task517", "task575", "task843"]
SIZES = "score_size = 10\ntest_size = 20\nbudget = 40\n"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("study/data").mkdir(parents=True)
    rows = [{"input": text, "output": [label]} for text, label in weather().examples]
    for name in "a.json", "b.json", "data/task007_spy.json":
        Path("study", name).write_text(json.dumps({"Definition": [INSTRUCTION], "Instances": rows}))


def compare(text, *more, **options):
    Path("study/mine.toml").write_text(text, encoding="utf-8-sig")
    return optikit.compare(["study/mine.toml", *more], **{"model": ScriptedModel(), **options})


def sources(name):
    return [task.source for task in read_study_file(find_study_file(name)).tasks]


def test_a_file_gives_tasks_methods_names_seeds_and_sweeps():
    runs = compare(
        SIZES
        + """
        tasks = ["a.json", "task007"]
        data_dir = "data"
        seeds = [4, 7]
        baseline = "Start"
        methods = [
            { method = "no-search", name = "Start" },
            "calibrate",
            { method = "grips:edits=del", name = "GrIPS", beam = [1, 2], restart = true },
        ]
        """
    )
    assert [(run.task, run.title, run.seed) for run in runs] == [
        (task, title, seed)
        for task in ("a", "task007_spy")
        for title in ("Start", "calibrate", "GrIPS, beam=1", "GrIPS, beam=2")
        for seed in (4, 7)
    ]
    assert (runs[7].method, runs[7].budget) == ("grips:edits=del,beam=2,restart=true", 40)
    assert runs.baseline == "Start"


def test_arguments_override_the_file():
    text = SIZES + 'tasks = "a.json"\nseeds = 3\nmethods = ["calibrate", "no-search"]\nbaseline = "calibrate"'
    [run] = compare(text, methods="no-search", seeds=1, budget=7, test_size=6)
    assert (run.method, run.budget, len(run.test_labels), run.settings["score_size"]) == (
        "no-search",
        7,
        6,
        10,
    )


def test_each_combination_of_swept_settings_gets_a_table():
    runs = compare('tasks = "a.json"\nmethods = "calibrate"\nscore_size = [8, 12]\ntest_size = [10, 20]')
    assert [(run.queries, len(run.test_labels)) for run in runs] == [(8, 10), (8, 20), (12, 10), (12, 20)]
    assert len(optikit.summarise(runs)) == 4


def test_the_studys_prompt_mode_holds_for_methods_without_their_own():
    runs = compare(
        SIZES + 'tasks = "a.json"\nshots = 2\nmethods = ["no-search", "no-search:mode=instruction"]'
    )
    assert [len(run.prompt.examples) for run in runs] == [2, 0]


def test_a_task_table_says_how_to_read_its_file():
    Path("study/notes.csv").write_text("\n".join(f"{y},{x},x" for x, y in weather().examples))
    Path("study/ask.txt").write_text("Good or bad?")
    entry = 'task = "notes.csv", header = false, input_column = "2", label_column = "1"'
    first, second = compare(
        SIZES + f'methods = "no-search"\ntasks = [{{ {entry}, instruction_file = "ask.txt" }}, '
        f'{{ {entry}, instruction = "Well?", name = "terse" }}]'
    )
    assert [(x.task, x.instruction, x.test_value) for x in (first, second)] == [
        ("notes", "Good or bad?", 100),
        ("terse", "Well?", 100),
    ]


def test_a_plug_in_lies_beside_the_file():
    Path("study/idle.py").write_text(
        "import optikit\nclass Idle(optikit.Method):\n def search(self, run): pass"
    )
    [run] = compare(SIZES + 'tasks = "a.json"\nmethods = "idle.py:Idle"')
    assert (run.title, run.stop_reason) == ("idle.py:Idle", "done")


def test_repeats_are_dropped_however_they_are_spelled():
    text = SIZES + 'tasks = ["a.json", "task007", "7"]\ndata_dir = "data"\nmethods = "no-search"'
    assert [run.task for run in compare(text, "./study/a.json", "study/b.json")] == ["a", "task007_spy", "b"]


def test_two_files_that_disagree_need_an_argument_to_settle_it():
    Path("other.toml").write_text('tasks = "study/b.json"\nbudget = 50')
    text = SIZES + 'tasks = "a.json"\nmethods = "no-search"'
    with pytest.raises(InputError, match="disagree on budget"):
        compare(text, "other.toml")
    assert len(compare(text, "other.toml", budget=9)) == 2


OF_FUNCTIONS = {"numeric", "bbob", "bbob-2d", "bbob-10d"}
TASK = 'tasks = "a.json"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tasks = [", "not valid TOML"),
        ('task = ["109"]', "unknown key 'task'. Did you mean 'tasks'?"),
        (TASK + "budgte = 5", "unknown key 'budgte'. Did you mean 'budget'?"),
        (TASK + "score-size = 5", "Did you mean 'score_size'?"),
        ('description = "Nothing"', "lacks the key 'tasks'"),
        ("tasks = []", "at least 1 item"),
        ("tasks = [109]", "a task in quotes"),
        ('tasks = "mine.toml"', "lists itself"),
        ('tasks = [{ task = "a.json", label_colum = "x" }]', "Did you mean 'label_column'?"),
        ('[[tasks]]\ntask = "a.json"\nseeds = 3', "Move it above"),
        (TASK + '[[methods]]\nmethod = "grips"\nseeds = 3', "Move it above"),
        (TASK + 'budget = "many"', "budget is 'many': it should be a valid integer"),
        (TASK + "seeds = true", "seeds is True"),
        (TASK + 'sampling = "papr"', "'balanced' or 'paper'"),
        (TASK + 'models = ["b"]', "Did you mean 'model'"),
        (TASK + "format = 2\nnew_key = 1", "has format 2"),
        (TASK + 'methods = ["grisp"]', "Did you mean 'grips'?"),
        (TASK + 'methods = [{ method = "grips", baem = 2 }]', "Did you mean 'beam'?"),
        (TASK + 'methods = [{ method = "grips", beam = [] }]', "empty list"),
        (TASK + 'methods = [{ name = "GrIPS" }]', "lacks the key 'methods.method'"),
        (TASK + 'methods = [{ metod = "grips" }]', "'metod'"),
        (TASK + 'methods = [{ method = "grips", nmae = "A" }]', "Did you mean 'name'?"),
        ('tasks = "a\\u0000"', "should match"),
    ],
)
def test_a_mistake_names_the_file_and_the_key_before_the_model_is_touched(text, message):
    with pytest.raises(InputError) as caught:
        compare(text, model=object())
    (line,) = str(caught.value).splitlines()
    assert message in line and "mine.toml" in line


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('baseline = "no-serch"', "Did you mean 'no-search'"),
        ('methods = [{ method = "grips", name = "A" }, { method = "manual", name = "A" }]', "given twice"),
        ("budget = [5, 5]", "given twice"),
        ("seeds = 99999999999999999999", "the limit is 100,000"),
        ('mode = "instruction"\nmethods = "example-search"', "cannot take the study's mode=instruction"),
    ],
)
def test_a_study_that_makes_no_sense_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        compare(TASK + text)


@pytest.mark.parametrize("name", sorted(entry_points(group="optikit.suites").names))
def test_every_shipped_suite_reads_and_the_docs_name_it(name):
    if name in OF_FUNCTIONS:
        assert {run.state for run in optikit.estimate(name, "random")} == {"to run"}
    else:
        assert sources(name)
    if name.startswith(("paper", "quick")):
        assert sources(name) == (QUICK8 if name == "quick8" else PAPER8)
    root = Path(__file__).parents[2]
    pages = [*root.glob("docs/*.md"), root / "benchmarks/README.md"]
    assert any(name in page.read_text(encoding="utf-8") for page in pages)


@pytest.mark.parametrize("name", sorted(set(entry_points(group="optikit.suites").names) - OF_FUNCTIONS))
def test_every_shipped_suite_plans_its_runs(name):
    runs = optikit.estimate(name, on_tasks=["study/a.json"], model=ScriptedModel(), test_size=20)
    assert {run.state for run in runs} <= {"to run", "refused"}
    assert any(run.queries for run in runs)


@pytest.mark.parametrize("task", sorted({*PAPER8, *QUICK8}))
def test_every_shipped_task_has_a_download_and_a_rewrite(task):
    catalogue = tomllib.loads(benchmarks.CATALOGUE.read_text())["sources"]
    (file,) = [file for source in catalogue for file in source["sha256"] if file.startswith(f"{task}_")]
    assert (Path(baselines.__file__).parent / "rewrites" / file).with_suffix(".txt").read_text().strip()


@pytest.mark.parametrize(
    "file", sorted(Path(__file__).parents[2].glob("benchmarks/s*/*.toml")), ids=lambda x: x.stem
)
def test_every_shipped_study_names_methods_and_options_that_exist(file):
    assert read_study_file(file).tasks
