"""One idea has one name in Python, flags, study files and JSON, and the docs have them all."""

import inspect
import re
from pathlib import Path

import pytest
from releases.interface import OPTIONS, flags, result_fields, study_keys

import optikit
import optikit.testing
from optikit.core.registry import method_names
from scripts import references

DOCS = Path(__file__).parents[1] / "docs"


def named_in(*pages):
    text = "".join((DOCS / page).read_text(encoding="utf-8") for page in pages)
    return {word for code in re.findall("`([^`\n]+)`", text) for word in re.findall(r"[\w-]+", code)}


@pytest.mark.parametrize("name", optikit.__all__)
def test_an_export_has_a_docstring(name):
    about = getattr(optikit, name).__doc__
    assert about and not about.startswith(f"{name}(")  # Which is what a dataclass makes up.


def test_the_reference_lists_each_public_name_once():
    listed = " ".join(references.api.SECTIONS.values()).split()
    public = [*optikit.__all__, *(f"testing.{name}" for name in optikit.testing.__all__)]
    assert sorted(listed) == sorted(public), "Mend SECTIONS in scripts/references/api.py."


def test_every_field_of_a_run_and_every_method_is_in_the_docs():
    assert set(result_fields()) - named_in("formats.md") == set()
    assert set(method_names()) - named_in("methods.md", "functions.md") == set()


def test_flags_study_keys_and_arguments_share_their_names():
    given = {action.dest.removesuffix("_file") for action in flags()["compare"]}
    arguments = {name.removesuffix("_file") for name in OPTIONS}
    keys = {name.removesuffix("_file") for name in study_keys()}
    assert given - arguments == {"help", "help_all", "format", "dry_run", "details", "plots", "plot_format"}
    assert arguments - given == {"name", "monitor", "out_under"}
    assert arguments - keys == {"out", "out_under", "monitor", "workers", "cluster", "on_tasks"}
    assert keys - arguments == {"task", "format", "description"}


@pytest.mark.parametrize("name", [x for x in optikit.__all__ if inspect.isfunction(getattr(optikit, x))])
def test_a_function_names_its_keywords_describes_each_and_gives_an_example(name):
    function = getattr(optikit, name)
    for parameter in inspect.signature(function).parameters.values():
        assert parameter.kind != parameter.VAR_KEYWORD and parameter.annotation is not parameter.empty
        assert re.search(rf"^ +\*?{parameter.name}: \S", function.__doc__, re.MULTILINE), parameter.name
    assert "Example:" in function.__doc__


def test_the_references_are_up_to_date():
    stale = [file.name for file, text in references.pages().items() if file.read_text("utf-8") != text]
    assert not stale, "Run `make docs`, and commit docs/reference."


@pytest.mark.parametrize(
    "call",
    [
        lambda: optikit.optimize(bugdet=1),
        lambda: optikit.compare(bugdet=1),
        lambda: optikit.probe(bugdet=1),
        lambda: optikit.minimize(abs, optikit.Float(0, 1), bugdet=1),
        lambda: optikit.predict("absent", [], bugdet=1),
        lambda: optikit.load_model(bugdet=1),
    ],
)
def test_a_misspelt_option_is_named(call):
    with pytest.raises(optikit.InputError, match="no option 'bugdet'"):
        call()
