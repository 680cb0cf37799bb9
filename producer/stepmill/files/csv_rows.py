"""Rows of CSV and TSV. The separator is the one that gives the best header."""

import csv
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

from stepmill.files.fields import Fields
from stepmill.files.header import HEADER_WITHIN, filled, find_header, likely_header, name_cells
from stepmill.files.source import TOO_LARGE, Records, Source
from stepmill_schemas.task import MAX_ROW_BYTES

SEPARATORS = ",;\t|"


def read_csv(source: Source, lines: Iterator[str], fields: Fields, separators: str = SEPARATORS) -> Records:
    source.is_table = True
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    head = list(islice(lines, HEADER_WITHIN))
    if not head:
        return
    if head[0].startswith("```"):
        raise source.error("remove the Markdown code fence (```) around the table.", 1)
    if head[0].rstrip("\n")[:-1].lower() == "sep=":
        separators, head[0] = head[0][4], "\n"
    separator, start = _dialect(head, separators, fields)
    source.may_group_with_points = separator == ";"
    padded = f"{separator} " in head[start]
    rows = _rows(source, chain(head[start:], lines), start, separator, padded)
    yield from name_cells(source, rows, fields)


def _dialect(head: list[str], separators: str, fields: Fields) -> tuple[str, int]:
    """The separator, and the index of the header's line."""
    choices = []
    for separator in separators:
        rows: list[list[str]] = []
        starts = [0]
        reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
        with suppress(csv.Error):  # the real read reports it, with its line
            for cells in reader:
                rows.append(cells)
                starts.append(reader.line_num)
        found = find_header(rows, fields)
        index = likely_header(rows[:5]) if found is None else found
        width = len(filled(rows[index])) if rows else 0
        cells_split = len(rows[index]) if rows else 0
        choices.append(((found is not None, width, cells_split), separator, starts[index]))
    return max(choices, key=lambda choice: choice[0])[1:]


def _rows(
    source: Source, lines: Iterable[str], skipped: int, separator: str, padded: bool
) -> Iterator[tuple[int, list[str]]]:
    # Without strict, one stray quote would swallow the rows after it into a single cell.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=padded, strict=True)
    number = skipped + 1
    try:
        for cells in reader:
            yield number, cells
            number = skipped + reader.line_num + 1
    except csv.Error as error:
        quotes = 'a quote is left open or has text after it. Quote the whole cell, and write a quote inside it as "".'
        raise source.error(f"{quotes} Or {TOO_LARGE}" if "field limit" in str(error) else quotes, number) from None
