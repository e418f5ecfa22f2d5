"""A file upload control with a progress bar, cancellation, and a size limit that the server enforces."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import param
from panel.custom import JSComponent

from gpviz.errors import InputError
from gpviz.io.limits import check_upload_size
from gpviz.io.sources import Upload
from gpviz.runtime.memory import require_memory
from gpviz_dashboard.frame import text

_STYLESHEET = """
.zone { display: flex; flex-direction: column; align-items: center; gap: 2px; padding: 16px 8px; cursor: pointer;
        position: relative; text-align: center; border: 2px dashed #2b83c6aa; border-radius: 8px; }
.zone:hover, .zone.drag-over, .zone:focus-within { background: #2b83c61a; border-style: solid; }
input { position: absolute; width: 1px; height: 1px; opacity: 0; }
button { font: inherit; color: #2b83c6; background: none; border: 0; padding: 0; cursor: pointer; }
"""
_MEMORY_REMEDY = "Compress the files with gzip, or name them on the command line: gpviz serve FILE."


class DropZone(JSComponent):
    """An upload control that passes each complete set of files to `on_upload`, and keeps no reference to them.

    The browser sends a "start" message, a "chunk" message for each part of each file, and then "finish" or "abort".
    """

    title = param.String()

    _esm = Path(__file__).with_name("drop_zone.js").read_text(encoding="utf-8")
    _stylesheets: ClassVar[list[str]] = [*text.STYLESHEETS, _STYLESHEET]

    def __init__(self, title: str, on_upload: Callable[[list[Upload]], None]) -> None:
        super().__init__(title=title, sizing_mode="stretch_width", margin=0)
        self._on_upload = on_upload
        self._buffers: dict[tuple[int, str], io.BytesIO] = {}  # By file index and file name.

    def _handle_msg(self, message: dict[str, Any]) -> None:
        """Process `message` and acknowledge it, with the code and text of any error."""
        reply = {"error": "", "code": ""}
        try:
            self._process_message(message)
        except InputError as error:
            self._buffers = {}
            reply = {"error": str(error), "code": error.code}
        finally:
            self._send_msg(reply)

    def _process_message(self, message: dict[str, Any]) -> None:
        if message["step"] == "chunk":
            received_bytes = len(message["data"]) + sum(buffer.tell() for buffer in self._buffers.values())
            check_upload_size(received_bytes)
            self._buffers.setdefault((message["index"], str(message["name"])), io.BytesIO()).write(message["data"])
            return
        buffers, self._buffers = self._buffers, {}
        if message["step"] == "start":
            check_upload_size(message["total"])
            require_memory(message["total"], "The upload", _MEMORY_REMEDY)
        elif message["step"] == "finish" and buffers:
            self._on_upload([Upload(name, buffer.getvalue()) for (_, name), buffer in buffers.items()])
