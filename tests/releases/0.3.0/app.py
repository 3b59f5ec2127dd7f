"""The code of a user who has stored searches of a program, an agent and functions."""

import json
import re
from zlib import crc32

import optikit

TEAMS = ["billing", "shipping"]
space = optikit.Params(x=optikit.Float(-5, 5), n=optikit.Int(0, 8))


def bowl(point):
    return (point["x"] - 1) ** 2 + point["n"]


def two_goals(point):
    return optikit.Score((bowl(point), abs(point["x"] + 2)), constraints=[point["x"] - 0.5])


def call_a_tool(messages, tools):
    """Stand in for an agent's model, which guesses until it is shown an example."""
    text = messages[-1]["content"]
    is_taught = len(messages) > 2 or "message" in messages[0]["content"]
    name = TEAMS[(int(re.findall(r"\d+", text)[0]) if is_taught else crc32(text.encode()) // 8) % 2]
    call = {"id": "1", "type": "function", "function": {"name": name, "arguments": json.dumps({})}}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def reply(prompts):
    """Stand in for a model, which guesses until its prompt shows an example."""
    numbers = (re.findall(r"message (\d+)", prompt) for prompt in prompts)
    guesses = (crc32(prompt.encode()) // 8 for prompt in prompts)
    return [TEAMS[(int(x[-1]) if x[1:] else guess) % 2] for x, guess in zip(numbers, guesses, strict=True)]


def route(row, llm):
    return llm("team", f"{row['text']} ({llm('topic', row['text'])})")


rows = [{"text": f"This is message {n}.", "team": TEAMS[n % 2]} for n in range(40)]
tools = {team: f"Hand over to {team}." for team in TEAMS}
task = optikit.ProgramTask(
    route,
    rows,
    prompts={"topic": "Read the message, think, and name its topic.", "team": "Be brief, and name the team."},
    metric="exact_match",
    label_column="team",
)
