"""Keeps a leading think block out of a reply's text, as it streams."""

from collections.abc import Callable

_OPEN, _CLOSE = "<think>", "</think>"


class Answer:
    def __init__(self, on_text: Callable[[str], None]) -> None:
        self._on_text = on_text
        self._parts: list[str] = []
        self._held = ""
        self._thought = False
        self.still_thinking = False

    def add(self, text: str) -> None:
        if not self._parts:
            text = self._past_thinking(self._held + text)
        if text:
            self._parts.append(text)
            self._on_text(text)

    def finish(self) -> str:
        if self._held and not self.still_thinking:
            self._on_text(self._held)
            return self._held
        return "".join(self._parts)

    def _past_thinking(self, text: str) -> str:
        self._held = ""
        if not self._thought:
            if not text.lstrip().startswith(_OPEN):
                may_open = _OPEN.startswith(text.lstrip())
                self._held = text if may_open else ""
                return "" if may_open else text
            self._thought = self.still_thinking = True
        if self.still_thinking:
            if _CLOSE not in text:
                self._held = text[-len(_CLOSE) :]
                return ""
            self.still_thinking = False
            text = text.partition(_CLOSE)[2]
        return text.lstrip()
