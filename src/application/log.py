"""Events as stored: one line of ASCII JSON each, chained by SHA-256."""

import json
import re
from functools import cache
from hashlib import sha256

from pydantic import ValidationError

from ..domain.errors import InvalidInputError, StoreError, TamperedError
from ..domain.events import Blanked, Erased, Event
from .ports.store import Record

_OPENING = b'{"hash":"'
_BODY = len(_OPENING) + 64 + len('",')
_HASH = re.compile("[0-9a-f]{64}")
_compact = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


@cache
def _topic(kind: type[Event]) -> str:
    return f"{kind.__name__}.v{kind.schema_version}"


_KINDS = {_topic(kind): kind for kind in Event.__subclasses__()}


def seal(event: Event, *, keep_hash: bool = False) -> tuple[Event, Record]:
    """The event with its hash, and its record. The hash covers the line less the hash itself."""
    topic = _topic(type(event))
    fields = event.model_dump(
        mode="json", round_trip=True, exclude_none=True, exclude={"hash", "position"}
    )
    body = _compact({"type": topic, **fields}).encode()
    digest = event.hash if keep_hash else sha256(body).hexdigest()
    line = b'%b%b",%b' % (_OPENING, digest.encode(), body[1:])
    return event.but(hash=digest), Record(event.thread_id, event.version, topic, line)


def unseal(record: Record) -> Event:
    where = f"Event {record.version} of thread {record.thread_id!r}"
    if record.topic not in _KINDS:
        raise StoreError(f"{where} has the unknown type {record.topic!r}. Upgrade goalloop.")
    try:
        event = _KINDS[record.topic].model_validate_json(record.data)
    except ValidationError:
        raise TamperedError(f"{where} is damaged. Restore a backup.", record.version) from None
    return event if record.position is None else event.but(position=record.position)


def parse(line: str | bytes) -> Record:
    """The record of an exported line, however it has been spaced. Raises `ValueError`."""
    match json.loads(line):
        case {"type": str(topic), "threadId": str(thread_id), "version": int(version)} as fields:
            return Record(thread_id, version, topic, _compact(fields).encode())
    raise ValueError("it lacks a type, a threadId or a version")


_SURVIVES_ERASURE = (
    *("thread_id", "version", "time", "resource_id", "agent_id"),
    *("usage", "previous", "hash"),
)


def blank(record: Record) -> Record:
    """Keeps the hash, so that anchors hold. The random command id that salted it goes."""
    return _stub(unseal(record))


def _stub(event: Event) -> Record:
    stub = Blanked(**{name: getattr(event, name) for name in _SURVIVES_ERASURE})
    return seal(stub, keep_hash=True)[1]


class Erasure:
    """Hashes what will be left of each event, for `Erased` to vouch for."""

    def __init__(self) -> None:
        self._remains = sha256()

    def add(self, event: Event) -> None:
        self._remains.update(_stub(event).data)

    def event(self) -> Erased:
        return Erased(remains=self._remains.hexdigest())


def valid_anchor(anchor: str | None) -> str | None:
    if anchor is not None and not (isinstance(anchor, str) and _HASH.fullmatch(anchor)):
        raise InvalidInputError(f"anchor must be a head that verify returned, not {anchor!r}.")
    return anchor


class Chain:
    """Verifies a thread's records one at a time, in constant memory."""

    def __init__(self, thread_id: str, anchor: str | None = None) -> None:
        self._thread_id = thread_id
        self._anchor = valid_anchor(anchor)
        self._blanked = 0
        self._remains = sha256()
        self.version = 0
        self.head = ""

    def add(self, record: Record) -> Event:
        self.version += 1
        if record.version != self.version:
            raise self._broken("is missing or out of place")
        if record.topic == _topic(Blanked):
            self._add_blank(record)
        elif not _matches_its_hash(record):
            raise self._broken("does not match its hash")
        event = unseal(record)
        place = event.thread_id, event.version, event.previous
        if place != (self._thread_id, self.version, self.head):
            raise self._broken("does not follow the event before it")
        if isinstance(event, Erased):
            self._close_erasure(event)
        elif not isinstance(event, Blanked):
            self._require_no_blanks()
        self.head = event.hash
        if event.hash == self._anchor:
            self._anchor = None
        return event

    def finish(self) -> str:
        """The head, once the log is known to have reached the anchor."""
        self._require_no_blanks()
        if self._anchor is not None:
            why = "or an earlier one is missing or rewritten: the anchor is not in the chain"
            raise self._broken(why, self.version + 1)
        return self.head

    def _add_blank(self, record: Record) -> None:
        """Erasure blanks every event from the first, and `Erased` comes straight after."""
        self._blanked += 1
        self._remains.update(record.data)
        if self._blanked != self.version:
            raise self._broken("is blank, but the thread was not erased")

    def _close_erasure(self, event: Erased) -> None:
        if event.remains != self._remains.hexdigest():
            raise self._broken("or a later one that was erased has been changed since", 1)
        self._blanked = 0

    def _require_no_blanks(self) -> None:
        if self._blanked:
            raise self._broken("is blank, but the thread was not erased", 1)

    def _broken(self, why: str, version: int | None = None) -> TamperedError:
        return tampered(self._thread_id, version or self.version, why)


def tampered(thread_id: str, version: int, why: str) -> TamperedError:
    return TamperedError(f"Version {version} of thread {thread_id!r} {why}.", version)


def _matches_its_hash(record: Record) -> bool:
    digest = sha256(b"{" + record.data[_BODY:]).hexdigest()
    opening = b'%b%b","type":"%b"' % (_OPENING, digest.encode(), record.topic.encode())
    return record.data.startswith(opening)
