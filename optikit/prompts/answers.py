"""Reads a model's answers from its raw outputs."""

from collections.abc import Sequence

import numpy as np

from optikit.core.errors import InputError
from optikit.core.storage import Json
from optikit.prompts.prompt import Prompt
from optikit.prompts.vectors import vectors_in


class NoAnswer(str):
    """The empty answer to a row that the server refused. It counts as wrong under any metric."""


class Said(str):
    """An answer with the `reply` that it was read from, for a metric that takes `raw_reply`."""

    reply: str


def refusal(output: Json) -> str | None:
    """Return the server's reason, if it refused the row."""
    return output.get("refused") if isinstance(output, dict) else None


def predictions(prompt: Prompt, outputs: Sequence[Json], labels: Sequence[str]) -> list[str]:
    """Return the answer for each output, spelled as in the task's `labels`, or "" if it named none."""
    if not prompt.labels:
        return [
            _answer(output.get("text", "") if isinstance(output, dict) else output, output)
            for output in outputs
        ]
    said = ("" if np.isnan(row[0]) else labels[row.argmax()] for row in label_scores(prompt, outputs))
    return list(map(_answer, said, outputs))


def label_scores(prompt: Prompt, outputs: Sequence[Json]) -> np.ndarray:
    """Return an array [outputs, labels] after any offsets and readout, with NaN where there is no answer."""
    scores = label_logprobs(outputs, len(prompt.labels))
    if (readout := prompt.readout) and len(outputs):
        if readout.vectors:  # They can answer where the reply named no label.
            scores[np.isnan(scores[:, 0]) & [not refusal(output) for output in outputs]] = 0
        features = [
            token_logprobs(outputs, readout.tokens),
            *(vectors_in(outputs, x) for x in readout.vectors),
        ]
        if sum(x.shape[1] for x in features) != len(readout.means):
            raise InputError(
                "The readout was fitted to a model whose vectors have another size. Use that model, or run "
                "the search again with this one."
            )
        scores += np.nan_to_num(np.hstack(features) - readout.means) @ readout.weights
    return scores + np.asarray(prompt.offsets or 0.0)


def _answer(text: str, output: Json) -> str:
    if not (isinstance(output, dict) and "reply" in output):
        return NoAnswer() if refusal(output) else text
    said = Said(text)
    said.reply = output["reply"]
    return said


def label_logprobs(outputs: Sequence[Json], labels: int) -> np.ndarray:
    """Return an array of shape [outputs, labels], with NaN where no label was named."""
    rows = (output["labels"] if isinstance(output, dict) else output for output in outputs)
    return np.reshape([row or [np.nan] * labels for row in rows], (len(outputs), labels)).astype(float)


def token_logprobs(outputs: Sequence[Json], tokens: Sequence[str]) -> np.ndarray:
    """Return an array of shape [outputs, tokens]. A token that an output omits gets its lowest value."""
    tops = ((output["top"], min(output["top"].values(), default=np.nan)) for output in outputs)
    rows = [[top.get(token, least) for token in tokens] for top, least in tops]
    return np.reshape(rows, (len(outputs), len(tokens)))
