"""Random search, the baseline for every other optimizer."""

from optikit.core.run import Run
from optikit.prompts.method import SpaceMethod


class Random(SpaceMethod):
    """Scores independent random points until the budget ends.

    Use it as the baseline that any other optimizer should beat. On a prompt, it searches what `vary` names.
    """

    takes_several_objectives = True

    def search(self, run: Run) -> None:
        run.score_many(run.starts)
        while True:
            run.score_many([run.space.sample(run.rng) for _ in range(run.batch_size)])
