"""The code of a user who has stored a search of a program, and searches of a function."""

import re
from zlib import crc32

import optikit

TEAMS = ["billing", "shipping"]
space = optikit.Params(x=optikit.Float(-5, 5), n=optikit.Int(0, 8))


def bowl(point):
    return (point["x"] - 1) ** 2 + point["n"]


def reply(prompts):
    """Stand in for a model, which guesses until its prompt shows an example."""
    numbers = (re.findall(r"message (\d+)", prompt) for prompt in prompts)
    guesses = (crc32(prompt.encode()) // 8 for prompt in prompts)
    return [TEAMS[(int(x[-1]) if x[1:] else guess) % 2] for x, guess in zip(numbers, guesses, strict=True)]


def route(row, llm):
    return llm("team", f"{row['text']} ({llm('topic', row['text'])})")


task = optikit.ProgramTask(
    route,
    [{"text": f"This is message {n}.", "team": TEAMS[n % 2]} for n in range(40)],
    prompts={"topic": "Read the message, think, and name its topic.", "team": "Be brief, and name the team."},
    metric="exact_match",
    label_column="team",
)
