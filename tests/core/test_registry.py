import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import optikit
from optikit.core.errors import InputError
from optikit.core.registry import load_method, method_names, resolve


def test_a_spec_gives_typed_frozen_options():
    method = load_method("grips: beam=5, alpha=0,edits=del+swap,restart=true")
    assert (method.beam, method.alpha, method.edits, method.restart) == (5, 0.0, ("del", "swap"), True)
    assert load_method(resolve(method)[0]) == method
    with pytest.raises(ValueError, match="frozen"):
        method.beam = 2


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("grip", "Did you mean 'grips'"),
        ("grips:bean=2", "Did you mean 'beam'"),
        ("grips:beam=0", "beam: it should be greater than 0"),
        ("grips:alpha=nan", "alpha: it should be a finite number"),
        ("grips:edits=del,swap", "a list as key=a\\+b"),
        ("grips:edits=del+cut", "'del', 'swap', 'par' or 'add'"),
        ("grips:edits=add", "add_from=initial"),
        ("grips:beam=2,beam=3", "given twice"),
        ("grips:beam=2,anneal=true", "Remove beam or anneal"),
        ("grips:cooling=2", "Add anneal=true"),
        ("grips:level=word,parser=spacy", "Remove parser or level"),
        ("no-search:mode=instruction,shots=2", "shows no examples"),
    ],
)
def test_a_bad_spec_names_its_cause(spec, message):
    with pytest.raises(InputError, match=message):
        load_method(spec)


@given(st.lists(st.sampled_from(["beam", "edits", "shots", "=", ",", "+", ":", "1", "-", "del", " ", "é"])))
def test_any_spec_is_a_method_or_a_one_line_error(pieces):
    try:
        assert load_method("grips:" + "".join(pieces)).beam >= 1
    except InputError as error:
        assert "\n" not in str(error)


def test_another_packages_methods_load_as_ours_do(tmp_path, monkeypatch, caplog):
    monkeypatch.syspath_prepend(tmp_path)
    assert "idle" not in method_names()
    info = tmp_path / "theirs-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: theirs\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[optikit.methods]\nidle = theirs:Idle\nbroken = nowhere:Method\n")
    (tmp_path / "theirs.py").write_text(
        "import optikit\nclass Idle(optikit.Method):\n    naps: int = 1\n    def search(self, run): pass\n"
    )
    assert {"idle", "grips"} <= set(method_names())
    assert load_method("idle:naps=3").naps == 3
    with pytest.raises(InputError, match=r"does not load .*nowhere"):
        load_method("broken")

    def warnings():
        caplog.clear()
        optikit.compare("sphere", "idle", out=tmp_path / "runs")
        return caplog.text

    assert not warnings() and not warnings()
    (tmp_path / "theirs.py").write_text((tmp_path / "theirs.py").read_text().replace("= 1", "= 22"))
    del sys.modules["theirs"]
    assert "1 stored run is made again" in warnings() and not warnings()
    [file] = tmp_path.glob("runs/runs/*/*/seed-0/result.json")
    file.write_text(file.read_text().replace('"naps": 22', '"naps": 1'))
    assert "default for naps of idle has changed" in warnings()
