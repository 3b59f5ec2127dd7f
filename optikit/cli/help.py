"""What `--help` says of each command, and how it lays the flags out."""

import argparse
import textwrap
from typing import NamedTuple

WHERE_TO_START = """\
optikit improves a prompt without gradients. It tries other prompts on your labelled examples, within a
budget of model queries, and tests the best one on examples that the search never saw.

Start with the bundled example, which runs on a CPU, and then try a file of your own:

    optikit optimize
    optikit inspect tickets.csv --instruction "Name the team."
    optikit optimize tickets.csv --instruction "Name the team."
"""
FOR_MORE = "`optikit COMMAND --help` shows a command's examples and common flags."
ABOUT_FILTERS = (
    "Which rows to list: mended for those whose score rose, broken for those whose score fell, wrong for "
    "those that are still wrong, or mislabelled for the rows of the score set that nearly every candidate "
    "got wrong in the same way. It can be repeated. The default is every test row."
)


class Help(NamedTuple):
    arguments: str
    """What the usage line shows after the command's name."""
    about: str
    examples: list[str]
    """What follows the command's name in each example."""
    common: str = ""
    """The options that are listed first, in this order."""

    def description(self, command: str) -> str:
        """Return the text above the flags. It is also valid Markdown, for the manual."""
        examples = "\n".join(f"    optikit {command} {example}".rstrip() for example in self.examples)
        return f"{self.about}\n\nExamples:\n\n{examples}"


OF_A_TASK = "instruction input_column label_column"
HELP = {
    "optimize": Help(
        "[TASK]",
        "Search for a better prompt with one method, and test it on examples that the search never saw. The "
        "report shows the new prompt, and says whether its gain is more than chance. If the command is "
        "interrupted, run it again to resume.",
        [
            "--budget 600",
            'tickets.csv --instruction "Name the team." --out runs/best',
            "tickets.csv --system-file system.md --model openai:NAME",
        ],
        f"system {OF_A_TASK} model base_url method budget max_money metric out format",
    ),
    "compare": Help(
        "[TASK ...]",
        "Run several methods on the same examples with the same budget, and print a table of their test "
        "results with a verdict. With --prompt there is no search, and each prompt is tested on each model.",
        [
            "demo",
            "--method no-search --method grips --method race --seeds 3",
            "study.toml --dry-run",
            "--out runs/study --method optuna",
            "tickets.csv --prompt short.txt --prompt long.txt",
        ],
        "methods seeds budget model instruction metric prompt out dry_run details format",
    ),
    "evaluate": Help(
        "[TASK]",
        "Measure one prompt on a task's test set, with no search. With --result, check whether the prompt "
        "that optimize found still works on new rows or on another model.",
        ['tickets.csv --instruction "Name the team."', "new_tickets.csv --result runs/best --fail-under 80"],
        f"system {OF_A_TASK} model metric result fail_under format",
    ),
    "probe": Help(
        "[TASK]",
        "Score your prompt once on the rows that a search would use. The report also gives the cost of a "
        "row, what a sentence encoder reaches with no language model, and the smallest gain that the test "
        "could confirm.",
        ["", 'tickets.csv --instruction "Name the team."'],
        f"{OF_A_TASK} model budget format",
    ),
    "inspect": Help(
        "[TASK]",
        "Show what is read from a task: its columns and labels, the examples for the search and for the "
        "test, and one full prompt. No model is called, so run this first on a new file.",
        ["tickets.csv", 'tickets.csv --label-column team --instruction "Name the team."'],
        f"{OF_A_TASK} format",
    ),
    "report": Help(
        "DIR [DIR ...]",
        "Print the tables of runs that optimize or compare has saved. No model is called.",
        ["runs/study", "runs/study --format html > report.html"],
        "details format baseline plots",
    ),
    "rows": Help(
        "DIR",
        "List each test row of a stored result, with its right answer, its answers before and after the "
        "search, and their scores and feedback. No model is called.",
        [
            "runs/best --out rows.html",
            "runs/best --only broken",
            "runs/best --only mislabelled --out check.xlsx",
        ],
        "only out format",
    ),
    "predict": Help(
        "DIR FILE",
        "Answer the rows of a file with the prompt that optimize found, and with anything that was fitted "
        "or trained for it. The model and its settings are those of that run, and not the defaults below, "
        "unless you give others.",
        ["runs/best new_tickets.csv", "runs/best new_tickets.csv --probabilities --out answers.xlsx"],
        "out input_column probabilities format",
    ),
    "export": Help(
        "DIR",
        "Print the prompt that optimize found, to use in your own application. It can be plain text, a list "
        "of chat messages, or the body of a request to the model's server.",
        ["runs/best", "runs/best --format messages"],
    ),
    "methods": Help(
        "[NAME ...]",
        "Describe the search methods that are installed, and the options of each.",
        ["", "race grips"],
    ),
}


class Formatter(argparse.HelpFormatter):
    """Wraps each paragraph of a description apart, and leaves the indented examples as they are."""

    def _fill_text(self, text: str, width: int, indent: str) -> str:
        return "\n\n".join(
            part if part.startswith(" ") else "\n".join(self._split_lines(part, width))
            for part in text.rstrip().split("\n\n")
        )

    def _split_lines(self, text: str, width: int) -> list[str]:
        # A flag or a model's name that is broken at a hyphen cannot be copied.
        return textwrap.wrap(" ".join(text.split()), width, break_on_hyphens=False, break_long_words=False)
