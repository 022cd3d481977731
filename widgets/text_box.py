"""A one-line input that keeps the order of keys, however fast they come."""

from __future__ import annotations

from textual import events
from textual.binding import Binding
from textual.widgets import Input

from usagetop.store.model.words import printable

_LONGEST = 200
_EDITS = {
    binding.key: binding.action
    for binding in Binding.make_bindings(Input.BINDINGS)
    if binding.action not in ("submit", "copy")
}


class TextBox(Input):
    """Textual runs a binding such as Backspace after the letters that followed it, so the app hands keys to `take`."""

    DEFAULT_CSS = """
    TextBox, TextBox:focus { width: 1fr; background: $surface; background-tint: transparent; text-style: bold; }
    """

    def __init__(self, placeholder: str) -> None:
        super().__init__(placeholder=placeholder, compact=True, select_on_focus=False, max_length=_LONGEST)
        self.cursor_blink = False

    async def take(self, event: events.Key | events.Paste) -> bool:
        """False for a key that does not edit."""
        if isinstance(event, events.Paste):
            self._type(event.text)
        elif event.is_printable:
            self._type(event.character or "")
        elif event.key in _EDITS:
            await self.run_action(_EDITS[event.key])
        else:
            return False
        return True

    def _type(self, text: str) -> None:
        room = _LONGEST - len(self.value) + len(self.selected_text)
        self.replace(printable(text[:room]), *self.selection)
