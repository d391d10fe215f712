"""Brings an exported thread into a store."""

from collections.abc import AsyncIterable, Iterable

from ..domain.errors import InvalidInputError, TamperedError
from ..domain.inputs import valid_id
from ..domain.thread import Thread
from .journal import Journal
from .log import Chain, parse
from .ports.store import Commit, ConflictError, Record
from .projections import row_of

Lines = Iterable[str | bytes] | AsyncIterable[str | bytes]


async def restore(
    journal: Journal, lines: Lines, anchor: str | None, resource_id: str | None
) -> Thread:
    if isinstance(lines, str | bytes) or not isinstance(lines, Iterable | AsyncIterable):
        raise InvalidInputError("restore takes the lines of an export, such as an open file.")
    given = [line async for line in lines] if isinstance(lines, AsyncIterable) else lines
    records = _records(given)
    thread, keys = _verified(records, anchor)
    thread.admit(resource_id)
    try:
        await journal.store.append(Commit(row_of(thread), records, keys))
    except ConflictError:
        raise InvalidInputError(
            f"This store already has a thread {thread.id!r}. Restore into another store."
        ) from None
    journal.changes.announce(thread.id, thread.version)
    return thread


def _verified(records: list[Record], anchor: str | None) -> tuple[Thread, list[str]]:
    """The thread, and the idempotency keys that it has seen."""
    thread = Thread(id=valid_id("The export's threadId", records[0].thread_id))
    chain, keys = Chain(thread.id, anchor), set()
    try:
        for record in records:
            event = chain.add(record)
            thread = thread.apply(event)
            if event.key:
                keys.add(event.key)
        chain.finish()
    except TamperedError as error:
        advice = "Restore the whole export as it was written, with its keys in the same order."
        raise TamperedError(f"{error} {advice}", error.version) from None
    return thread, list(keys)


def _records(lines: Iterable[str | bytes]) -> list[Record]:
    records: list[Record] = []
    for number, line in enumerate(lines, 1):
        if not isinstance(line, str | bytes):
            raise InvalidInputError(f"restore takes lines of text, not {type(line).__name__}.")
        try:
            text = (line if isinstance(line, str) else line.decode()).removeprefix("\ufeff")
            if text.strip():
                records.append(parse(text))
        except (ValueError, RecursionError) as error:
            why = f"Line {number} is not an exported event: {error}."
            if records:
                raise TamperedError(why, len(records) + 1) from None
            raise InvalidInputError(f"{why} Give a file that export wrote, in UTF-8.") from None
    if not records:
        raise InvalidInputError("The export is empty.")
    return records
