"""Exact scores from a server like vLLM take few requests, and are the same however many they take."""

import numpy as np
import pytest

import optikit
from optikit.benchmarks.mock_server import MODEL, Error, MockServer

OLDER, NEWER = ("echo", "top-k", "numbers"), ("echo", "top-k", "numbers", "chosen")
# `rare` is less likely than the 20 tokens that a server shows.
SHARES = {"option A": 0.3, "option B": 0.1, "good": 0.2, "bad": 0.1, "very bad": 0.03, "very good": 0.019}
SHARES |= {"rare": 0.001} | {f"word{n}": 0.01 for n in range(25)}
ROWS = [f"row {n}:" for n in range(6)]


def serve(gives):
    def replies(prompt):
        return {"Yes": 0.9, "No": 0.1} | dict.fromkeys(SHARES, 1e-9) if "Is ice cold" in prompt else SHARES

    return MockServer(replies, gives)


def requests_a_row(server, labels, rows=ROWS, **options):
    """Score the rows, and check the scores."""
    found = optikit.load_model(MODEL, base_url=server.url, **options).label_logprobs(rows, labels)
    shares = np.array([SHARES[label] for label in labels])
    assert np.exp(found) == pytest.approx(np.tile(shares / shares.sum(), (len(rows), 1)))
    return sum("row " in str(body) for body in server.requests) / len(rows)


@pytest.mark.parametrize("chat", [True, False])
@pytest.mark.parametrize(
    ("gives", "labels", "requests"),
    [
        (OLDER, ["good", "bad", "word3"], 1),
        (OLDER, ["good", "bad", "rare"], 2),
        (NEWER, ["good", "bad", "rare"], 1),
        (NEWER, ["option A", "option B", "good"], 1),
        (NEWER, ["very bad", "good", "bad"], 2),
        (NEWER, ["very bad", "option B"], 2),
        (("echo", "top-k"), ["good", "bad", "rare"], 3),
    ],
)
def test_only_the_labels_that_a_reply_does_not_show_are_echoed(chat, gives, labels, requests):
    with serve(gives) as server:
        assert requests_a_row(server, labels, chat=chat) == requests


def test_the_labels_tokens_are_learnt_once():
    with serve(NEWER) as server:
        requests_a_row(server, ["good", "bad"])
    assert sum("'good'" in str(body) for body in server.requests) == 1


@pytest.mark.parametrize(("field", "requests"), [("logprob_token_ids", 1), ("return_tokens_as_token_ids", 2)])
def test_a_field_that_is_rejected_is_left_out(field, requests):
    with serve(NEWER) as server:
        server.fault = lambda _, body: Error(400, f"Unknown field {field}") if field in body else None
        assert requests_a_row(server, ["good", "bad"]) == requests


def test_values_that_differ_from_the_echoed_ones_are_not_used():
    def sharpened(body, fault):
        answer = MockServer.completion(server, body, fault)
        for step in answer["choices"][0].get("logprobs", {}).get("content", ()):
            step["top_logprobs"] = [x | {"logprob": 2 * x["logprob"]} for x in step["top_logprobs"]]
        return answer

    with serve(NEWER) as server:
        server.completion = sharpened
        assert requests_a_row(server, ["good", "bad"]) == 2


def test_after_a_line_break_each_label_is_echoed():
    with serve(NEWER) as server:
        assert requests_a_row(server, ["good", "bad"], ["row 1:\n"], chat=False) == 2
