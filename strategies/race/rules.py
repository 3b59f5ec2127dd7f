"""The move `rules`. It drafts a list of rules in a few lessons, and the race then judges the whole draft.

In a lesson the helper reads some failures and writes rules. Each rule is tried on those failures, and on the
rows that it is likeliest to break. So a lesson runs a few dozen rows, and never the whole score set.
"""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from optikit.core.run import Run
from optikit.data.task import Example
from optikit.editing.proposals import as_rule
from optikit.editing.proposer import BriefProposer
from optikit.metrics.output import Output, scores_of
from optikit.metrics.score import have_failed
from optikit.prompts.lengths import is_within_limit
from optikit.prompts.text_problem import TextProblem, prompts_used
from optikit.readout.retrieval import TfIdf

from ..proposing import helper_calls_left, proposal_from
from ..shuffling import permuted
from .reflection import MOST_RULES, Advice, Graded, advice_in, request, with_additions_tagged
from .rivals import Rival, Rule
from .scoring import Scorer

log = logging.getLogger(__name__)

MOST_LESSONS, REPLY_TOKENS = 8, 512
# Another lesson follows one that mended this share of its failures.
WORTH_ANOTHER = 1 / 4
# A helper attends less to each part of a longer request, so it is shown only a few of each.
SUCCESSES_SHOWN, REJECTED_SHOWN = 2, 4
# A row that still fails after so many lessons is probably beyond any rule.
MOST_SHOWINGS = 3
# A rule is checked on a few rows like it that went well. If it breaks one, more rows decide.
GUARDS, SECOND_LOOK = 4, 8


class OutOfQueries(Exception):
    """A trial would leave too little of the budget to score the draft."""


class RuleWriter:
    def __init__(self, run: Run, scorer: Scorer, proposer: str | None, failures_shown: int) -> None:
        self._run, self._scorer, self._failures_shown = run, scorer, failures_shown
        self._problem: TextProblem = run.problem
        self._helper = BriefProposer(self._problem.helpers.proposer(proposer, REPLY_TOKENS))
        self._times_shown, self._rejected = Counter[Example](), list[str]()
        self.latest: dict[Example, Output] = {}
        """Each row's output under the last draft or champion that it ran with."""
        self.tried_on_score_set = 0
        """The number of rules that were chosen by rows of the score set, which may flatter them."""
        self.blamed: list[str] = []
        """What the helper quoted as harmful while it wrote the last draft."""
        self.ran_out = False
        """Whether the budget cut the last draft short."""

    def draft(self, champion: Rival, queries: float) -> tuple[Rule, ...]:
        """Return new rules for the champion. No lesson begins once about `queries` have been spent."""
        draft, keep_back = champion, self._run.remaining - queries
        self.latest |= self._scorer.graded(champion, self._scorer.rows(champion))
        self.blamed, self.ran_out = [], False
        with suppress(OutOfQueries):
            for _ in range(MOST_LESSONS):
                before, draft = draft, self._lesson(draft)
                mended = sum(len(rule.mended) for rule in draft.rules if rule not in before.rules)
                if mended < WORTH_ANOTHER * self._failures_shown or self._spare(draft) < keep_back:
                    break
            # Any change of words flips a few rows by luck, and a later rule can make an earlier one needless.
            for rule in [x for x in draft.rules if x not in champion.rules]:
                still_mended = self._better(draft, draft.without(rule), rule.mended)
                draft = draft.crediting(rule, still_mended) if still_mended else draft.without(rule)
        return draft.rules

    def _lesson(self, draft: Rival) -> Rival:
        if helper_calls_left(self._run) <= 0:
            log.warning(
                "race has no helper calls left, so it writes no more rules. Raise --max-helper-calls."
            )
            return draft
        if not (failures := self._failures(draft)):
            return draft
        self._times_shown.update(failures.keys())
        went_well = {row: row.input for row in self._known(draft, failed=False)}
        like = _most_like(" ".join(row.input for row in failures), went_well)
        successes = {row: self.latest[row] for row in like[:SUCCESSES_SHOWN]}
        text = request(self._problem, draft.candidate, failures, successes, self._rejected[-REJECTED_SHOWN:])
        names = prompts_used(draft.base, list(failures.values()))
        advice = proposal_from(self._run, self._helper, text, lambda x: self._usable(x, draft, names, text))
        if not advice:
            return draft
        self.blamed += advice.blamed
        if not failures.keys().isdisjoint(self._problem.examples):
            self.tried_on_score_set += len(advice.rules)
        return self._tried(draft, advice, list(failures))

    def _failures(self, draft: Rival) -> Graded:
        """Run rows until enough have failed. Fresh rows go first, to keep the score set a fair judge."""
        problem, found = self._problem, dict[Example, Output]()
        fresh = [row for row in problem.rest_of_pool if row not in self.latest]
        failed = [x for x in self._known(draft, failed=True) if self._times_shown[x] < MOST_SHOWINGS]
        failed.sort(key=lambda row: self._times_shown[row])
        suspects = [*fresh[: len(problem.examples) // 2], *failed]
        while suspects and (count := self._failures_shown - len(found)):
            batch, suspects = suspects[:count], suspects[count:]
            self.latest |= self._graded(draft, batch)
            failing = set(self._known(draft, failed=True))
            found |= {row: self.latest[row] for row in batch if row in failing}
        return found

    def _known(self, draft: Rival, failed: bool) -> list[Example]:
        """Return the rows that last failed, or the others. A refused row would get a request refused too."""
        judged = zip(self.latest.items(), have_failed(scores_of(self.latest.values())), strict=True)
        rows = [row for (row, output), has_failed in judged if has_failed == failed and not output.refused]
        return permuted(self._scorer.unshown(rows, draft), self._run.rng)

    def _usable(self, reply: str, draft: Rival, names: Sequence[str], request: str) -> Advice | None:
        reply = with_additions_tagged(reply, draft.base.texts)
        advice, texts = advice_in(reply, names, self._called(names)), draft.candidate.texts
        rules: list[Rule] = []
        new = [rule for rule in advice.rules if rule.text not in texts[rule.prompt]]
        for name, proposed, _ in new[: MOST_RULES * len(names)]:
            if not (text := as_rule(proposed, texts[name])) or (rule := Rule(name, text)) in rules:
                continue
            longer = replace(draft, rules=(*draft.rules, *rules, rule)).candidate
            is_allowed = self._problem.rewritten(draft.candidate, name, longer.texts[name], request)
            if is_allowed and is_within_limit(self._problem, longer):
                rules.append(rule)
        quoted = [*advice.dropped, *advice.blamed]
        dropped = [rule.text for rule in draft.rules if rule.text in quoted]
        is_usable = rules or quoted or new != advice.rules
        return Advice(rules, dropped, [x for x in quoted if x not in dropped]) if is_usable else None

    def _called(self, names: Sequence[str]) -> list[str]:
        """Return the prompts that rows send as a call's instruction. The others may describe tools."""
        called = {call.prompt for output in self.latest.values() for call in output.calls}
        return [name for name in names if name in called]

    def _tried(self, draft: Rival, advice: Advice, failures: list[Example]) -> Rival:
        """Make all the changes, and then undo each that does not earn its place."""
        dropped = [rule for rule in draft.rules if rule.text in advice.dropped]
        changed = replace(draft, rules=(*draft.without(*dropped).rules, *advice.rules))
        uncredited = self._better(changed, draft, failures)
        for n, rule in enumerate(advice.rules):
            undone = changed.without(rule)
            try:
                mended = self._better(changed, undone, uncredited)
                pays = mended and self._pays(changed, undone, rule, mended)
            except OutOfQueries:
                return replace(changed, rules=(*changed.without(*advice.rules[n:]).rules, *dropped))
            if pays:
                changed = changed.crediting(rule, mended)
                uncredited = [row for row in uncredited if row not in mended]
            else:
                changed = undone
                self._rejected.append(rule.text)
        for rule in dropped:
            restored = replace(changed, rules=(*changed.rules, rule))
            if self._net_gain(restored, changed, [*failures, *rule.mended, *self._like(rule, draft)]) > 0:
                changed = restored
        return changed

    def _pays(self, made: Rival, undone: Rival, rule: Rule, mended: list[Example]) -> bool:
        """Whether the rule mends more rows than it breaks, among those that are most like it."""
        lowest = min(scores_of(self.latest.values()))
        can_lose = [row for row in self._like(rule, made, None) if self._scores_of([row])[0] > lowest]
        guards = can_lose[:GUARDS]
        now = scores_of(self._graded(made, guards).values())
        worse = [row for row, new, old in zip(guards, now, self._scores_of(guards), strict=True) if new < old]
        broken = self._better(undone, made, worse)
        return not broken or self._net_gain(made, undone, [*mended, *broken, *self._like(rule, made)]) > 0

    def _like(self, rule: Rule, draft: Rival, count: int | None = SECOND_LOOK) -> list[Example]:
        """Return the rows that are most like the rule, by what its prompt was given for them."""
        given = {
            row: " ".join(x.input for x in self.latest[row].calls if x.prompt == rule.prompt) or row.input
            for row in self._scorer.unshown(list(self.latest), draft)
            if rule.prompt in self.latest[row].used
        }
        return _most_like(rule.text, given)[:count]

    def _scores_of(self, rows: Sequence[Example]) -> Sequence[float]:
        return scores_of(self.latest[row] for row in rows)

    def _net_gain(self, rival: Rival, other: Rival, rows: Sequence[Example]) -> float:
        rows = list(dict.fromkeys(rows))
        own, theirs = (sum(scores_of(self._graded(x, rows).values())) for x in (rival, other))
        return own - theirs

    def _better(self, rival: Rival, other: Rival, rows: Sequence[Example]) -> list[Example]:
        """Return the rows on which the rival scores higher than the other."""
        rows = self._scorer.unshown(rows, rival)
        own, theirs = (scores_of(self._graded(x, rows).values()) for x in (rival, other))
        return [row for row, one, two in zip(rows, own, theirs, strict=True) if one > two]

    def _graded(self, rival: Rival, rows: Sequence[Example]) -> Graded:
        if rows and self._spare(rival) < len(rows) * self._run.price(rival.candidate):
            self.ran_out = True
            raise OutOfQueries
        return self._scorer.graded(rival, rows) if rows else {}

    def _spare(self, draft: Rival) -> float:
        """Return the queries that would be left once the draft had run on the score set."""
        return self._run.remaining - len(self._problem.examples) * self._run.price(draft.candidate)


def _most_like(text: str, rows: Mapping[Example, str]) -> list[Example]:
    """Return the rows, with those first whose own text is most like this."""
    likeness = dict(zip(rows, _index(tuple(rows.values())).likeness(text), strict=True)) if rows else {}
    return sorted(rows, key=lambda row: -likeness[row])


# Each rule of a lesson looks up the same rows.
_index = lru_cache(maxsize=4)(TfIdf)
