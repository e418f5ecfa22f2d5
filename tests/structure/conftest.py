"""Fixtures for comparisons with the stored outputs of hierfstat and EIGENSOFT."""

from pathlib import Path

import pandas as pd
import pytest

from tests.support import build_dataset


@pytest.fixture(scope="session")
def peer_directory():
    return Path(__file__).parent / "peers"


@pytest.fixture(scope="session")
def peer_panel(peer_directory):
    table = pd.read_csv(peer_directory / "panel.csv", index_col=0)
    return build_dataset(table.drop(columns="group").to_numpy(), groups=table["group"])
