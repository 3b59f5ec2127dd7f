"""Finding out, by trying it, whether a network can write in a `Batch`."""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from optikit.models.generation.batch import Batch, Footprint
from optikit.models.scoring.state import copied

# Other kinds, such as chunked and compressed attention, go wrong only in texts that are too long to try.
LAYER_TYPES = {"full_attention", "sliding_attention", "linear_attention", "conv", "hybrid", "hybrid_sliding"}
LAYER_TYPES |= {"moe", "mlp"}
SHORT, LONG = tuple(range(10, 16)), tuple(range(20, 44))


class Abilities(NamedTuple):
    footprint: Footprint
    shares: bool
    """Whether it reads on from a prefix's state. Mamba does so only when it is given one token."""


_found: WeakKeyDictionary[Any, Abilities | None] = WeakKeyDictionary()


def abilities(network: Any) -> Abilities | None:
    """Return `None` if the network's rows cannot be joined."""
    if network not in _found:
        try:
            _found[network] = _tried(network)
        except torch.OutOfMemoryError:
            raise
        except Exception:  # A network with a state or arguments of its own can fail in any way.
            _found[network] = None
    return _found[network]


def _tried(network: Any) -> Abilities | None:
    config = network.config.get_text_config()
    kinds = getattr(config, "layer_types", None) or ()
    if getattr(config, "attention_chunk_size", None) or not LAYER_TYPES.issuperset(kinds):
        return None
    ids = torch.tensor([SHORT], device=network.device)
    expected = network(input_ids=ids).logits[0, -1]
    opening, _ = Batch.read(network, [SHORT[:-2]])
    _, resumed = Batch.read(network, [SHORT], copied(opening.cache, [0]), len(SHORT) - 2)
    batch = Batch.joined([Batch.read(network, [LONG])[0], opening], room=2)
    batch.step(ids[0, -2].repeat(2))
    batch.keep([1])
    if not _alike(batch.step(ids[:, -1])[0], expected):
        return None
    return Abilities(batch.footprint(), _alike(resumed[0], expected))


def _alike(found: Tensor, expected: Tensor) -> bool:
    rounding = max(1e-3, 16 * torch.finfo(expected.dtype).eps)
    return bool((found - expected).float().std() <= rounding * expected.float().std())
