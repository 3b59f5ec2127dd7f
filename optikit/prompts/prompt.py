"""The candidate of every language method."""

from dataclasses import asdict, dataclass, field

from optikit.core.storage import Json
from optikit.tasks.task import Example


@dataclass(frozen=True)
class Template:
    """The fixed words. They are joined, never formatted, so braces in any text are only text."""

    before_instruction: str = "Definition: "
    before_input: str = "input: "
    before_label: str = "\noutput:"


@dataclass(frozen=True)
class Prompt:
    instruction: str
    labels: tuple[str, ...]
    """The words that are scored, in the order of the task's labels."""
    examples: tuple[Example, ...] = ()
    """Shown between the instruction and the input."""
    template: Template = field(default_factory=Template)
    offsets: tuple[float, ...] | None = None
    """Added to the labels' log-probabilities. The model never sees them."""
    weights: str | None = None
    """The hash of the trained weights that answer in the model's place."""

    @property
    def opening(self) -> str:
        """All that comes before the input."""
        words = self.template
        lines = [words.before_instruction + self.instruction] if self.instruction else []
        lines += [f"{words.before_input}{text}{words.before_label} {label}" for text, label in self.examples]
        return "\n".join([*lines, words.before_input])

    def render(self, text: str = "{input}") -> str:
        return self.opening + text + self.template.before_label

    def to_json(self) -> Json:
        return asdict(self)
