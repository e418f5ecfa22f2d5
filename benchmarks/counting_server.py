"""`gpviz serve`, printing the key of each value that it computes and each figure that it draws."""

import sys
from typing import Any

from gpviz.cli.main import main
from gpviz.runtime.cache import Cache
from gpviz_dashboard.frame import drawing

_original_put, _original_cache_drawing = Cache.put, drawing.cache_drawing


def _log_and_put(cache: Cache, key: str | None, *args: Any) -> None:
    sys.stdout.write(f"computed {key}\n")
    _original_put(cache, key, *args)


def _log_and_cache_drawing(key: str | None, drawn: drawing.Drawing) -> None:
    sys.stdout.write(f"computed {key}\n")
    _original_cache_drawing(key, drawn)


if __name__ == "__main__":
    Cache.put, drawing.cache_drawing = _log_and_put, _log_and_cache_drawing
    sys.exit(main(["serve", "--no-browser", *sys.argv[1:]]))
