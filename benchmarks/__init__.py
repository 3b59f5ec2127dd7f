"""Task suites and speed benchmarks.

optikit finds these paths through the entry-point groups `optikit.catalogues` and `optikit.suites`.
"""

from pathlib import Path

CATALOGUE = Path(__file__).parent / "catalogue.toml"
NUMERIC = Path(__file__).parent / "suites" / "numeric.toml"
PAPER8 = Path(__file__).parent / "suites" / "paper8.toml"
QUICK8 = Path(__file__).parent / "suites" / "quick8.toml"
