"""A language model whose answers a test dictates."""

import numpy as np

import optikit

INSTRUCTION = "Read the note, think about the weather, and say if it is good or bad."


class ScriptedModel:
    """`logits(prompt, input)` gives a number for each label. A token is a word."""

    name = identity = "scripted"

    def __init__(self, logits=lambda prompt, text: [0.0, 1.0 if "sun" in text else -1.0], context=1000):
        self.logits, self.context, self.prompts = logits, context, []

    def prepare(self):
        pass

    def count_tokens(self, prompts):
        return [len(prompt.split()) for prompt in prompts]

    def room(self, labels):
        return self.context

    def label_logprobs(self, prompts, labels):
        self.prompts += prompts
        logits = np.array([self.logits(p, p.rpartition("input: ")[2].partition("\n")[0]) for p in prompts])
        return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


class TellingModel(ScriptedModel):
    """Its labels say nothing unless told, and the next tokens that it finds likely give the weather away."""

    def __init__(self, logits=lambda prompt, text: [0.0, 0.5]):
        super().__init__(logits)

    def label_and_top_logprobs(self, prompts, labels, count):
        tops = [
            {"warm" if "sun" in prompt else "wet": -1.0, "the": -2 - len(prompt) % 3 / 10, "a": -4.0}
            for prompt in prompts
        ]
        return self.label_logprobs(prompts, labels), tops


def weather(instruction=INSTRUCTION, name="weather"):
    rows = [(f"{word} {n}", label) for n in range(60) for word, label in [("sun", "good"), ("rain", "bad")]]
    return optikit.Task.from_rows(name, rows, instruction)


def optimize(method, model=None, task=None, **options):
    options = {"score_size": 10, "test_size": 20, "cache": False, **options}
    return optikit.optimize(task or weather(), method, model=model or ScriptedModel(), **options)
