"""The vectors that an output can carry for a readout: a model's hidden states, and a sentence encoder's."""

import base64
from collections.abc import Mapping, Sequence

import numpy as np

from optikit.core.storage import Json

ENCODER = "encoder:"
"""What the name of a sentence encoder's vector starts with. Other names are views of hidden states."""

# Half precision and base64 take a quarter of the room of JSON's numbers.
STORED = np.dtype("<f2")


def with_vectors(output: Json, vectors: Mapping[str, np.ndarray]) -> Json:
    """Return the output with each vector's direction. Lengths vary with the text's, and would overflow."""
    scaled = {name: x / (np.sqrt(np.mean(np.square(x, dtype=float))) or 1) for name, x in vectors.items()}
    packed = {name: base64.b64encode(x.astype(STORED).tobytes()).decode() for name, x in scaled.items()}
    return (output if isinstance(output, dict) else {"labels": output, "top": {}}) | {"vectors": packed}


def vectors_in(outputs: Sequence[Json], name: str) -> np.ndarray:
    """Return an array of shape [outputs, width]."""
    return np.array([np.frombuffer(base64.b64decode(x["vectors"][name]), STORED) for x in outputs], float)


def in_words(names: Sequence[str]) -> list[str]:
    """Say what these vectors are, for a report."""
    layers = sorted({int(name.partition(":")[2]) for name in names if not name.startswith(ENCODER)})
    states = f"the hidden states of layer{'s' * (len(layers) > 1)} {', '.join(map(str, layers))}"
    encoders = (f"the sentence encoder {x.removeprefix(ENCODER)}" for x in names if x.startswith(ENCODER))
    return [*[states] * bool(layers), *encoders]
