"""Checks a stored log against its hashes, and a thread's row against its log."""

from collections.abc import Awaitable, Callable

from ..domain.errors import TamperedError
from ..domain.thread import Thread
from .journal import Journal
from .log import Chain, tampered
from .projections import row_of


async def load_row(journal: Journal, thread_id: str, resource_id: str | None) -> Thread:
    """A thread that has lost its row must not pass for one that never was."""
    row = await journal.load(thread_id, resource_id)
    if not row.version:
        await _require_nothing_past(journal, row)
    return row


async def verify(
    journal: Journal, thread_id: str, anchor: str | None, resource_id: str | None
) -> str:
    """The head, which is empty if there is no such thread."""

    async def check() -> str:
        row, chain = await journal.load(thread_id, resource_id), Chain(thread_id, anchor)
        folded = await _fold(journal, thread_id, chain, row.version)
        if folded.version < row.version:
            raise tampered(thread_id, folded.version + 1, "is missing")
        head = chain.finish()
        if row_of(folded) != row_of(row):
            why = "disagrees with the thread's row. If the log is right, run Audit.rebuild"
            raise tampered(thread_id, row.version, why)
        await _require_nothing_past(journal, row)
        return head

    return await _despite_an_erase(check)


async def refold(journal: Journal, thread_id: str) -> Thread:
    """The thread as its whole log has it, whatever its row says."""

    async def check() -> Thread:
        chain = Chain(thread_id)
        thread = await _fold(journal, thread_id, chain, None)
        chain.finish()
        return thread

    return await _despite_an_erase(check)


async def _fold(journal: Journal, thread_id: str, chain: Chain, until: int | None) -> Thread:
    thread = Thread(id=thread_id)
    async for record in journal.records(thread_id, until=until):
        thread = thread.apply(chain.add(record))
    return thread


async def _require_nothing_past(journal: Journal, row: Thread) -> None:
    """Events and their row are committed together, so newer events mean a newer row."""
    newer = await journal.store.read(row.id, row.version, 1)
    if newer and (await journal.load(row.id)).version <= row.version:
        why = "is not covered by the thread's row. If the log is right, run Audit.rebuild"
        raise tampered(row.id, row.version + 1, why)


async def _despite_an_erase[T](check: Callable[[], Awaitable[T]]) -> T:
    """An erase that lands between two reads looks like tampering, but only once."""
    try:
        return await check()
    except TamperedError:
        return await check()
