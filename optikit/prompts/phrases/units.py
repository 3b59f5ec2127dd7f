"""The pieces that no phrase or sentence boundary may fall inside."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .tokens import Token

LONGEST_QUOTATION = 8  # words; a longer one is cut like any other text, and its marks stay outside


@dataclass(frozen=True)
class Unit:
    """One token, or a short quotation or bracket with its marks."""

    tokens: Sequence[Token]

    @property
    def start(self) -> int:
        return self.tokens[0].start

    @property
    def end(self) -> int:
        return self.tokens[-1].end

    @property
    def text(self) -> str:
        """The first token's text, so a quoted "and" is never taken for a conjunction."""
        return self.tokens[0].text

    @property
    def words(self) -> int:
        return sum(token.kind == "word" for token in self.tokens)


def units(line: Sequence[Token]) -> Iterator[Unit]:
    closers = {token.pair: index for index, token in enumerate(line) if token.pair}
    index = 0
    while index < len(line):
        token = line[index]
        size = closers[token.pair] - index + 1 if token.pair and token.opens else 1
        if size > 4 * LONGEST_QUOTATION or Unit(line[index : index + size]).words > LONGEST_QUOTATION:
            size = 1
        yield Unit(line[index : index + size])
        index += size
