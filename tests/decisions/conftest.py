import re

import pytest
import tickets

from optikit.benchmarks.mock_server import MockServer
from optikit.cli.main import main


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """Runs a command line beside a file of tickets, and returns its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    tickets.table(400, 5)[["text", "label"]].to_csv("old.csv", index=False)
    tickets.table(60, 5, first=1000)[["text", "label"]].to_csv("new.csv", index=False)

    def command(line, *more):
        capsys.readouterr()
        return main([*line.split(), *map(str, more)]), *capsys.readouterr()

    return command


@pytest.fixture
def server(monkeypatch, tmp_path):
    def replies(prompt):
        text = re.findall(r"\w+ ticket \d+|$", prompt)[0]
        chance = 1 / (1 + 3 ** -tickets.lead(text, 0.1 if "Guess" in prompt else 3))
        return {"fraud": chance, "fine": 1 - chance}

    for name in "OPENAI_API_KEY", "OPENAI_BASE_URL", "SSL_CERT_FILE":
        monkeypatch.delenv(name, raising=False)
    for name, value in dict(NO_PROXY="127.0.0.1", no_proxy="127.0.0.1", SSL_CERT_DIR=str(tmp_path)).items():
        monkeypatch.setenv(name, value)
    with MockServer(replies) as mock:
        yield mock
