import shlex
from importlib.metadata import version

import pytest

from optikit.cli.help import HELP
from optikit.cli.main import main
from optikit.cli.parser import COMMANDS, parser


def printed(capsys, *arguments):
    with pytest.raises(SystemExit, match="0"):
        main(arguments)
    return capsys.readouterr().out


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_one_line_of_usage_then_examples_that_parse_then_the_common_flags(capsys, command):
    text, arguments = printed(capsys, command, "--help"), parser([command])
    assert text.startswith(f"usage: optikit {command} {HELP[command].arguments} [flags]\n\n")
    for example in HELP[command].examples:
        assert f"optikit {command} {example}".rstrip() in text
        assert arguments.parse_args([command, *shlex.split(example.partition(">")[0])]).command == command
    common = text.partition("\nCommon flags:\n")[2].partition("\n\n")[0]
    places = [
        common.index(f"  --{x.replace('_', '-').replace('methods', 'method')}")
        for x in HELP[command].common.split()
    ]
    assert places == sorted(places)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_fits_two_screens_and_says_how_to_see_the_rest(capsys, monkeypatch, command):
    monkeypatch.setenv("COLUMNS", "80")
    short, whole = (printed(capsys, command, flag) for flag in ("--help", "--help-all"))
    assert len(short.splitlines()) <= 80 and "--help-all" in short
    actions = next(x for x in parser([command])._actions if x.dest == "command").choices[command]._actions
    assert all(flag in whole for action in actions for flag in action.option_strings)


def test_the_version_is_the_installed_one(capsys):
    assert printed(capsys, "--version") == f"optikit {version('optikit')}\n"


def test_an_empty_file_of_text_is_an_error(tmp_path, capsys):
    (tmp_path / "system.md").write_text("\n")
    assert main(["inspect", "--system-file", str(tmp_path / "system.md")]) == 2
    out, err = capsys.readouterr()
    assert not out and "system.md is empty" in err and "drop --system-file" in err
