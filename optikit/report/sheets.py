"""Tables of plain text, of which every report is made. A format only lays them out and escapes them."""

from dataclasses import dataclass, field, replace

NONE = "-"


@dataclass(frozen=True)
class Sheet:
    """One table, with the text below it."""

    title: str
    header: list[str]
    rows: list[list[str]]
    """The first cell names the row. The rest are figures or single words."""
    notes: list[str] = field(default_factory=list)
    conclusions: list[str] = field(default_factory=list)
    """What the table shows, which stands out below the notes."""

    def transposed(self, corner: str) -> "Sheet":
        """Return the sheet with its columns as rows. `corner` heads the new first column."""
        header, *rows = map(list, zip(self.header, *self.rows, strict=True))
        return replace(self, header=[corner, *header[1:]], rows=rows)


@dataclass(frozen=True)
class Section:
    """The sheets about one group of runs."""

    title: str
    sheets: list[Sheet]
    details: list[Sheet] = field(default_factory=list)
    """Sheets of less importance. A document has them last, and a terminal first, so that it ends with the
    conclusions."""

    @property
    def in_reading_order(self) -> list[Sheet]:
        return [*self.sheets, *self.details]
