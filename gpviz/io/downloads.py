"""Download, verification and loading of published panels."""

from dataclasses import replace
from pathlib import Path
from typing import Any

lazy import pooch

from gpviz.core.dataset import Dataset
from gpviz.errors import InputError
from gpviz.io.load import load
from gpviz.io.sources import unpack_sources
from gpviz.runtime.cache import get_cache_directory
from gpviz.runtime.progress import track_progress
from gpviz_data.catalogue import PublishedPanel, RemoteFile

_TIMEOUT_SECONDS = 20


def load_published_panel(panel: PublishedPanel) -> Dataset:
    """Download `panel` if necessary, load it without filters, and add its credit to the receipt."""
    paths = [_download_file(file) for file in track_progress(panel.files, f"Fetching {panel.name}")]
    sources = {file.name: file.origin for file in unpack_sources(paths)}
    arguments: dict[str, Any] = dict(panel.options)
    for parameter, file_names in panel.sources.items():
        arguments[parameter] = [sources[name] for name in file_names] if len(file_names) > 1 else sources[file_names[0]]
    data = load(**arguments, filtered=False)
    return replace(data, name=panel.name, receipt=data.receipt.add_note("credit", "Credit", t"{panel.credit}"))


def _download_file(file: RemoteFile) -> Path:
    """Return the cached path of `file`, downloading it unless a copy with the expected hash exists."""
    directory, file_name, url = get_cache_directory() / "downloads", file.name, file.url
    remedy = t"Try again, or download {url} in a browser and put it in {directory}. "
    remedy += t"The simulated examples need no network."
    pooch.get_logger().setLevel("WARNING")
    try:
        directory.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
        return Path(pooch.retrieve(url, f"sha256:{file.sha256}", file_name, directory, downloader=downloader))
    except OSError as error:  # Every exception of `requests` is an OSError with a `request` attribute.
        if not hasattr(error, "request"):
            raise InputError(
                "cache_not_writable", t"Cannot write to {directory}. Set GPVIZ_CACHE_DIR to a writable directory."
            ) from error
        status_code = getattr(getattr(error, "response", None), "status_code", None)
        cause = t"the server returned status {status_code}" if status_code else t"you seem to be offline"
        raise InputError("download_failed", t"{file_name} could not be downloaded: {cause}. {remedy}") from error
    except ValueError as error:
        raise InputError(
            "checksum_mismatch",
            t"The download of {file_name} does not match its published checksum, so it was discarded. {remedy}",
        ) from error
