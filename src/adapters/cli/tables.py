"""Aligned columns, one line for each row, which `grep` and `awk` can read."""

from collections.abc import Iterable, Sequence

from .terminal import Style, Styled, one_line, printable, styled

Cell = str | tuple[str, Style | None]
_GAP = 2


def table(headings: Sequence[str], rows: Iterable[Sequence[Cell]]) -> Styled:
    """Only the last column is cut to fit."""
    head: list[Cell] = [(heading.upper(), "dim") for heading in headings]
    cells = [[(c, None) if isinstance(c, str) else c for c in row] for row in (head, *rows)]
    widths = [
        max(len(printable(row[column][0])) for row in cells) + _GAP
        for column in range(len(headings) - 1)
    ]

    def line(row: Sequence[tuple[str, Style | None]]) -> str:
        *first, (last, last_style) = row
        padded = (
            styled(printable(text).ljust(width), style=style)
            for (text, style), width in zip(first, widths, strict=True)
        )
        return styled(*padded, styled(one_line(last, sum(widths)), style=last_style)).rstrip()

    return Styled("\n".join(map(line, cells)))
