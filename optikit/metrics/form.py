"""The form of a reply: JSON with certain keys. An application that parses its replies breaks without it."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from optikit.answers.json_replies import as_text, fields, json_in
from optikit.answers.thinking import without_thinking
from optikit.metrics.output import Output

Shape = list[str] | None
"""The keys of the JSON in a reply, such as `order.id`, and any of the marks below. It is `None` for prose."""

LIST, FENCE, WORDS = "[]", "```", "words around it"
WHOLE = "the program"
"""The name under which a candidate's own output stands beside the replies to its prompts."""
WRAPPERS = frozenset({FENCE, WORDS})
# A fall in the share of replies that have the form is a loss if chance would give it less often than this.
LEVEL = 0.05

_FENCED = re.compile(r"^```\w*\s*[{\[]", re.MULTILINE)
_ASKS_FOR_JSON = re.compile(r'\bjson\b|\{\s*"', re.IGNORECASE)


@dataclass(frozen=True)
class Form:
    keys: frozenset[str]
    wrappers: frozenset[str]
    """What may stand around the JSON. An application that has never met a fence does not strip one."""

    def fits(self, shape: Shape) -> bool:
        return shape is not None and self.keys <= set(shape) and WRAPPERS & set(shape) <= self.wrappers

    def count(self, shapes: Iterable[Shape]) -> int:
        return sum(map(self.fits, shapes))

    def is_lost(self, before: Sequence[Shape], after: Sequence[Shape]) -> bool:
        """Whether clearly fewer replies have the form than before, by Fisher's exact test."""
        was, now = self.count(before), self.count(after)
        if now * len(before) >= was * len(after):
            return False
        from scipy.stats import hypergeom

        return bool(hypergeom.cdf(now, len(before) + len(after), was + now, len(after)) < LEVEL)


def form_of(shapes: Sequence[Shape], right_answers: Sequence[str] = ()) -> Form | None:
    """Return the form that most of these replies have, if they have one.

    Right answers that are JSON overrule replies with other keys, since mending those is the search's job.
    """
    if (keys := _usual_keys(shapes)) is None:
        return None
    wanted = _usual_keys(
        [shape_of(x) if json_reply(x, alone=True) is not None else None for x in right_answers]
    )
    if wanted is not None and LIST not in wanted and not (wanted and wanted <= keys):
        keys &= wanted
    return Form(keys - WRAPPERS, WRAPPERS & {mark for shape in shapes for mark in shape or ()})


def shapes_in(outputs: Sequence[Output]) -> dict[str, list[Shape]]:
    """Return the shapes of a candidate's outputs, and of the replies to each prompt that a program called."""
    shapes: dict[str, list[Shape]] = {WHOLE: []}
    for output in outputs:
        if output.how is not None:
            shapes[WHOLE].append(output.shape)
        elif output.score is not None and output.error is None:
            shapes[WHOLE].append(None if output.cut else shape_of(as_text(output.answer)))
        for call in output.calls:
            if not call.tool_calls:  # A better prompt may well call more tools, or fewer.
                shapes.setdefault(call.prompt, []).append(shape_of(call.reply))
    return shapes


def asks_for_json(prompt: str) -> bool:
    return bool(_ASKS_FOR_JSON.search(prompt))


def json_reply(reply: str, alone: bool = False) -> dict[str, Any] | list[Any] | None:
    """Return a reply's last object or list. With `alone`, only thinking and a fence may stand around it."""
    found = next(json_in(without_thinking(reply)), None) if "{" in reply or "[" in reply else None
    is_json = found and isinstance(found.value, dict | list) and (found.whole or not alone)
    return found.value if found and is_json else None


def shape_of(reply: str) -> Shape:
    if (value := json_reply(reply)) is None:
        return None
    keys = {".".join(field.path[:end]) for field in fields(value) for end in range(1, len(field.path) + 1)}
    keys.update(value if isinstance(value, dict) else [LIST])  # `fields` passes over an empty object.
    if json_reply(reply, alone=True) is None:
        keys.add(WORDS)
    if is_fenced(reply):
        keys.add(FENCE)
    return sorted(keys)


def is_fenced(reply: str) -> bool:
    return bool(_FENCED.search(without_thinking(reply)))


def _usual_keys(shapes: Sequence[Shape]) -> frozenset[str] | None:
    objects = [shape for shape in shapes if shape is not None]
    if 2 * len(objects) <= len(shapes):
        return None
    counts = Counter(key for shape in objects for key in shape)
    return frozenset(key for key, count in counts.items() if 2 * count > len(shapes))
