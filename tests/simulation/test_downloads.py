"""Downloads of published panels, from a mock server on the loopback interface."""

import hashlib
import shutil
import socket
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from zipfile import ZipFile

import pytest

import gpviz
from gpviz.core.registry import Registry, RegistryEntry
from gpviz_data import FILES
from gpviz_data.catalogue import MAIZE_MDP, RICE_44K, PublishedPanel, RemoteFile
from tests.support import raises_code

PLINK_FILES = ("genotypes.bed", "genotypes.bim", "genotypes.fam")


@pytest.fixture(autouse=True)
def download_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("GPVIZ_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path / "cache" / "downloads"


@pytest.fixture
def server_root(tmp_path):
    (tmp_path / "served").mkdir()
    return tmp_path / "served"


@pytest.fixture
def base_url(server_root):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=server_root)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def unreachable_url():
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))  # The port is reserved but does not accept connections.
        yield f"http://127.0.0.1:{reserved_socket.getsockname()[1]}"


@pytest.fixture
def load_panel(monkeypatch):
    """A function that loads `panel` as an example, with its URLs redirected to `base_url`."""

    def load_panel(panel, base_url):
        redirected = replace(panel, files=tuple(replace(file, url=f"{base_url}/{file.name}") for file in panel.files))
        monkeypatch.setattr("gpviz.examples.EXAMPLES", Registry("example", RegistryEntry("moved", "Moved", redirected)))
        return gpviz.example("moved")

    return load_panel


@pytest.fixture
def panel(server_root):
    with ZipFile(server_root / "panel.zip", "w") as archive:
        for name in (*PLINK_FILES, "phenotypes.csv"):
            archive.write(FILES / name, f"panel/{name}")
    file = RemoteFile("panel.zip", hashlib.sha256((server_root / "panel.zip").read_bytes()).hexdigest())
    return PublishedPanel(
        "Panel", "Its authors.", (file,), {"genotypes": PLINK_FILES, "phenotypes": ("phenotypes.csv",)}
    )


def test_a_panel_is_downloaded_once_and_credited(panel, load_panel, base_url, unreachable_url):
    data = load_panel(panel, base_url)
    assert (data.label, data.n_lines, data.traits) == ("Panel", 100, ["Yield", "Height"])
    assert [note.text for note in data.receipt.notes if note.topic == "Credit"] == [panel.credit]
    assert load_panel(panel, unreachable_url).fingerprint == data.fingerprint


def test_offline_error_names_the_manual_download_location(
    panel, load_panel, unreachable_url, server_root, download_directory
):
    with raises_code("download_failed", status_code=None) as exc_info:
        load_panel(panel, unreachable_url)
    assert f"{unreachable_url}/panel.zip" in str(exc_info.value)
    assert str(download_directory) in str(exc_info.value)
    shutil.copy(server_root / "panel.zip", download_directory)
    assert load_panel(panel, unreachable_url).n_lines == 100


def test_a_checksum_mismatch_is_rejected_and_discarded(panel, load_panel, base_url, server_root, download_directory):
    (server_root / "panel.zip").write_bytes(b"something else")
    with raises_code("checksum_mismatch"):
        load_panel(panel, base_url)
    assert not list(download_directory.iterdir())


def test_a_corrupt_copy_is_downloaded_again(panel, load_panel, base_url, download_directory):
    load_panel(panel, base_url)
    (download_directory / "panel.zip").write_bytes(b"damaged")
    assert load_panel(panel, base_url).n_lines == 100


def test_http_404_is_distinguished_from_being_offline(panel, load_panel, base_url, server_root):
    (server_root / "panel.zip").unlink()
    with raises_code("download_failed", status_code=404):
        load_panel(panel, base_url)


def test_an_unwritable_download_directory_is_reported(panel, load_panel, base_url, download_directory):
    download_directory.parent.write_text("a file instead of a directory")
    with raises_code("cache_not_writable"):
        load_panel(panel, base_url)


@pytest.mark.parametrize(
    ("published", "directory_name", "n_lines", "n_markers", "min_phenotyped"),
    [(RICE_44K, "rice44k", 374, 36_901, 360), (MAIZE_MDP, "maize_mdp", 281, 3093, 275)],
)
def test_real_panels_match_their_checksums_and_load(
    published, directory_name, n_lines, n_markers, min_phenotyped, load_panel, base_url, server_root, real_data
):
    for file in published.files:
        shutil.copy(real_data / "panels" / directory_name / file.name, server_root)
    data = load_panel(published, base_url)
    assert (data.n_lines, data.receipt.markers_read) == (n_lines, n_markers)
    assert data.phenotyped.sum() >= min_phenotyped
    assert not data.is_simulated
    assert gpviz.cv(data, repeats=1).table["ability"].mean() > 0.4  # Confirms that the IDs were matched.
