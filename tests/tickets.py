"""A file with a rare label, customers and dates, and a model whose skill a test sets."""

import zlib
from datetime import date, timedelta
from statistics import NormalDist

import pandas
from scripted import ScriptedModel

INSTRUCTION = "Say if the ticket is fraud or fine."


def luck(text):
    """A standard normal number that is always the same for one text."""
    return NormalDist().inv_cdf((zlib.crc32(text.encode()) * 2654435761 % 2**32 + 0.5) / 2**32)


def table(rows=2000, every=10, first=0):
    numbers = range(first, first + rows)
    return pandas.DataFrame(
        {
            "text": [f"{'odd' if n % every == 0 else 'usual'} ticket {n}" for n in numbers],
            "label": ["fraud" if n % every == 0 else "fine" for n in numbers],
            "customer": [f"c{n // 13}" for n in numbers],
            "day": [str(date(2024, 1, 1) + timedelta(n // 5)) for n in numbers],
        }
    )


def lead(text, skill=1.0):
    """The true log-odds of fraud are `2 * skill` times this, if the labels are equally common."""
    return luck(text) + (skill if "odd" in text else -skill)


def model(skill=1.0, sureness=8.0, name="scripted"):
    made = ScriptedModel(lambda prompt, text: [0.0, sureness * lead(text, skill)])
    made.name = made.identity = name
    return made


OPTIONS = dict(input_column="text", label_column="label", instruction=INSTRUCTION, cache=False)
