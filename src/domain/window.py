"""Which part of a long history a model is shown."""

from collections.abc import Sequence

from .value import Value


class Window(Value):
    """Pointers into the log, by version.

    Of the events before `start`, only the `pinned` ones show. Tool output shows in brief from
    there to `whole_from`, and whole after it.
    """

    start: int = 0
    whole_from: int = 0
    pinned: tuple[int, ...] = ()
    omitted: int = 0


def make_room(sizes: Sequence[tuple[int, int]], budget: int) -> tuple[int, int]:
    """Given each entry's brief and whole size, oldest first: the first to keep, and to keep whole.

    Frees half of the budget at once, so that a cached prefix seldom changes. Old tool output goes
    before anything else, and the newest entry always stays whole.
    """
    room = budget // 2
    room_for_output = max(room // 2, room - sum(brief for brief, _ in sizes))
    keep = whole_from = max(len(sizes) - 1, 0)
    for index in reversed(range(len(sizes))):
        brief, whole = sizes[index]
        room_for_output -= whole - brief
        stays_whole = index == whole_from or (index + 1 == whole_from and room_for_output >= 0)
        room -= whole if stays_whole else brief
        if room < 0:
            break
        keep = index
        if stays_whole:
            whole_from = index
    return keep, whole_from
