"""Decoder-only models whose attention can be replaced, which read all prompts and labels as one row."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface

from optikit.models.batching import BatchSize, sent
from optikit.models.scoring.attention import Path, TreeAttention
from optikit.models.scoring.head import Head, Totals
from optikit.models.scoring.state import PROBE, agree, only_attends, passes
from optikit.models.scoring.top import Top
from optikit.models.scoring.tree import Stretch, Tree
from optikit.models.tokens import Question, shared_start

ATTENTION = "optikit_tree"

# A shorter prefix does not repay the pass of its own that it needs in order to be kept.
LEAST_KEPT = 32


def _attention(
    layer: Any, query: Tensor, key: Tensor, value: Tensor, mask: Any, *, over_tree: Any, **given: Any
) -> tuple[Tensor, None]:
    if any(given.get(name) is not None for name in ("softcap", "s_aux", "position_bias")):
        raise NotImplementedError("This attention does more than weigh values by their keys.")
    return over_tree(query, key, value, given.get("scaling"), None if mask is None else mask.shape[-1]), None


def _mask(device: torch.device, local_size: int | None = None, **_: Any) -> Tensor | None:
    """A layer with a sliding window gets an empty mask that is as wide as the window."""
    return torch.empty(1, 1, 0, local_size, device=device) if local_size else None


AttentionInterface.register(ATTENTION, _attention)
AttentionMaskInterface.register(ATTENTION, _mask)


class PackedScorer:
    def __init__(self, network: Any, size: BatchSize) -> None:
        self.network, self.size, self._head = network, size, Head(network, size)
        self._layers = network.config.get_text_config().num_hidden_layers
        stacks = (x for x in network.modules() if isinstance(x, nn.ModuleList) and len(x) == self._layers)
        self._last_mlp = getattr(next(stacks, [None])[-1], "mlp", None)

    @classmethod
    def fits(cls, network: Any) -> bool:
        """Whether the network takes its positions as given, and mixes them in attention alone."""
        return (
            only_attends(network)
            and "position_ids" in inspect.signature(network.forward).parameters
            # This scales queries by their place in the row, which shows only after thousands of tokens.
            and not getattr(network.config.get_text_config(), "attn_temperature_tuning", False)
            and passes(lambda: cls(network, BatchSize(network))._matches_a_plain_pass())
        )

    def label_logprobs(self, questions: Sequence[Question], top: Top | None = None) -> Tensor:
        tree, shared = Tree(questions), shared_start([question.stem for question in questions])
        totals, shared = Totals(*tree.shape), shared if shared >= LEAST_KEPT else 0
        path = self.size.kept(questions[0].stem[:shared], lambda: self._prefix(tree, shared))
        for stretch in tree.stretches(self.size.tokens, shared):
            states, path = self._read(tree, stretch, path)
            totals.add(stretch.terms.slots, self._head.scores(states, stretch.terms))
            if top and len(stretch.rows):
                top.note(stretch.rows, self._head.logits(states[0, sent(stretch.ends, states.device)]))
        return totals.normalised()

    def _prefix(self, tree: Tree, length: int) -> Path:
        """It is read apart from all that follows, so that it is the same to the last bit in any request."""
        path: Path = []
        for stretch in tree.stretches(self.size.tokens, 0, length):
            _, path = self._read(tree, stretch, path)
        return path

    def _read(self, tree: Tree, stretch: Stretch, path: Path) -> tuple[Tensor, Path]:
        """Return the final states of the nodes that are read, and the path that the next stretch follows."""
        nodes, attention = stretch.nodes, TreeAttention(tree, stretch.nodes, path, self.size)
        tokens, depths = sent(
            np.stack([x[None, nodes.start : nodes.stop] for x in (tree.tokens, tree.depths)]),
            self.network.device,
        )
        read = sent(stretch.read, self.network.device)
        with self._tree_attention(read):
            # Without a mask, transformers would wait for the device to look for rows in the positions.
            states = self.network.base_model(
                input_ids=tokens,
                position_ids=depths,
                attention_mask=torch.ones_like(tokens, dtype=torch.bool),
                use_cache=False,
                over_tree=attention,
            ).last_hidden_state
        return states[:, read.to(states.device)], attention.path

    @contextmanager
    def _tree_attention(self, read: Tensor) -> Iterator[None]:
        """Attention follows the tree, and the last feed-forward block skips the nodes that are not read."""
        config, mlp, skipped = self.network.config, self._last_mlp, []

        def only_read(_: Any, given: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            skipped.append(given[0])
            return (given[0][:, read.to(given[0].device) if len(read) else [0]], *given[1:])

        def spread(_: Any, __: Any, output: Tensor) -> Tensor:
            states = output.new_zeros(skipped.pop().shape)
            return states.index_copy_(1, read.to(output.device), output[:, : len(read)])

        with ExitStack() as undo:
            undo.callback(setattr, config, "_attn_implementation", config._attn_implementation)
            config._attn_implementation = ATTENTION
            # A mixture of experts returns more than states.
            if mlp is not None and not hasattr(mlp, "experts"):
                undo.enter_context(mlp.register_forward_pre_hook(only_read))
                undo.enter_context(mlp.register_forward_hook(spread))
            yield

    def _matches_a_plain_pass(self) -> bool:
        """Read a text as the second branch of a tree, where its tokens' places are not their positions."""
        other = PROBE[:2] + (0,) * len(PROBE)
        tree = Tree([Question(PROBE, [(0,)]), Question(other, [(0,)])])
        path: Path = []
        for stretch in tree.stretches(len(other) + len(PROBE) // 2):
            states, path = self._read(tree, stretch, path)
        ids, layer, outputs = sent([PROBE], self.network.device), self.network.get_output_embeddings(), []

        def ramp(_: Any, __: Any, output: Tensor) -> Tensor:
            """Random or small logits would hide a cap on them."""
            outputs.extend([output, torch.linspace(-99, 99, output.shape[-1]).to(output).expand_as(output)])
            return outputs[1].clone()

        with layer.register_forward_hook(ramp):
            finished = self.network(input_ids=ids, use_cache=False).logits
        plain, given = (self._head.finished(x) for x in outputs)
        return (
            len(path) >= self._layers
            and torch.allclose(given, finished.to(given), rtol=0.02)
            and agree(self._head.logits(states[0, -1:]), plain[0, -1:], self.network.dtype)
        )
