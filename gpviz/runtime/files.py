"""Atomic file writes."""

import os
import secrets
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def open_atomic(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` only if the block exits without an exception."""
    target_path = Path(path).resolve()
    temporary_path = target_path.with_name(f".gpviz-{secrets.token_hex(8)}.part")
    with _defer_termination():
        try:
            with temporary_path.open("xb") as file:
                with suppress(OSError):  # Preserve the permissions of an existing file.
                    shutil.copymode(target_path, temporary_path)
                yield file
            temporary_path.replace(target_path)
        finally:
            temporary_path.unlink(missing_ok=True)


@contextmanager
def _defer_termination() -> Iterator[None]:
    """If Ctrl-C would terminate the process at once, as in the `gpviz` command, delay that until the block ends."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGINT) != signal.SIG_DFL:
        yield
        return
    received_signals = []
    signal.signal(signal.SIGINT, lambda signal_number, _: received_signals.append(signal_number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        if received_signals:
            signal.raise_signal(signal.SIGINT)
