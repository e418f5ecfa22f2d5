"""Download buttons. Each click requests the file anew, after the input that preceded the click has been applied."""

import base64
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import param
from panel.custom import JSComponent

from gpviz_dashboard.frame.ui_thread import UiThread

# A click also commits the input that had the focus, and Panel applies that change only after its debounce interval.
_INPUT_DELAY_SECONDS = 0.15


class DownloadButtons(JSComponent):
    """A row of `buttons`. A click calls `on_request` with its key, which must lead to `send_file` or `end_request`."""

    buttons = param.List(doc="Each has a `label`, and a `key` or else `choices`: keys by label, by group label.")
    can_enlarge = param.Boolean(False, doc="Whether to add a button that enlarges the enclosing figure card.")
    variant = param.String("text", doc='"text", or "contained" for a filled button of full width.')

    _esm = Path(__file__).with_name("download.js").read_text(encoding="utf-8")
    _stylesheets: ClassVar[list[str]] = [Path(__file__).with_name("download.css").read_text(encoding="utf-8")]

    def __init__(self, ui: UiThread, on_request: Callable[[str], None], **params: Any) -> None:
        super().__init__(**{"margin": 0, **params})
        self._ui, self._on_request = ui, on_request

    def _handle_msg(self, key: Any) -> None:
        self._ui.call_later(_INPUT_DELAY_SECONDS, partial(self._on_request, str(key)))

    def send_file(self, name: str, content: bytes) -> None:
        """Make the browser save `content` as the file `name`."""
        self._send_msg({"name": name, "content": base64.b64encode(content).decode()})

    def end_request(self) -> None:
        """Tell the browser that no file will follow."""
        self._send_msg({})


def create_download_button(
    ui: UiThread, label: str, build_file: Callable[[], tuple[str, bytes] | None], **params: Any
) -> DownloadButtons:
    """Create one button that downloads the name and content from `build_file`, or nothing if that returns None."""

    def handle_request(_key: str) -> None:
        if (file := build_file()) is None:
            button.end_request()
        else:
            button.send_file(*file)

    button = DownloadButtons(ui, handle_request, buttons=[{"label": label, "key": ""}], **params)
    return button
