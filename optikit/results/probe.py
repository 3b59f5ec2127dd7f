"""What a probe found."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Probe:
    """What `probe` found: how much edits move the score, the labels' bias, and the cost of a search."""

    task: str
    model: str
    queries: int
    examples: int
    """The number of the score set's examples that were used."""
    score: float
    """The start's balanced accuracy."""
    candidate_scores: list[float]
    """The scores of the edited prompts, by the GrIPS paper's objective."""
    sensitivity: float | None
    """Their standard deviation. `None` if fewer than two could be made."""
    gold_shares: dict[str, float]
    predicted_shares: dict[str, float]
    label_bias: float
    """The percentage of predictions that would have to move for their shares to match the gold ones."""
    score_size: int
    noise: float
    """The standard error of balanced accuracy on a whole score set."""
    search_queries: int
    search_tokens: int
    search_minutes: float
    embedding_score: float | None = None
    """The cross-validated score of the method `embedding` on the score set. `None` if it was not run."""
