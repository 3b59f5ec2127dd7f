"""What a probe found."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Probe:
    """What `probe` found: how much edits move the score, the labels' bias, and the cost of a search."""

    task: str
    """The task's name."""
    model: str
    """The model's name."""
    queries: int
    """The queries that the probe spent."""
    examples: int
    """The number of the score set's examples that were used."""
    score: float
    """The balanced accuracy of your prompt on those examples."""
    candidate_scores: list[float]
    """The scores of the edited prompts, by the GrIPS paper's objective."""
    sensitivity: float | None
    """The standard deviation of those scores, or `None` if fewer than two edits could be made."""
    gold_shares: dict[str, float]
    """The percentage of the examples that have each label as their right answer."""
    predicted_shares: dict[str, float]
    """The percentage of the examples for which the model chose each label."""
    label_bias: float
    """The percentage of predictions that would have to change for these two sets of shares to match."""
    score_size: int
    """The number of examples in a whole score set."""
    noise: float
    """The standard error of balanced accuracy on a whole score set."""
    search_queries: int
    """The queries that a full GrIPS search would spend, with 10 iterations of 5 candidates."""
    search_tokens: int
    """An estimate of that search's tokens."""
    search_minutes: float
    """An estimate of that search's time."""
    embedding_score: float | None = None
    """The cross-validated score of the method `embedding` on the score set. `None` if it was not run."""
