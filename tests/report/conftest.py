import pytest
from reports import ODD, study


@pytest.fixture(scope="session")
def odd_runs():
    """Every text that a user can write is hostile to some format."""
    methods = {"no-search": "no-search", f"=1+{ODD}": "grips:edits=del+swap", f"- {ODD}": "manual"}
    return study(
        [f"@{ODD}", "plain"], methods, f"Read {ODD}, think, and say if it is good.", smaller_budgets=20
    )
