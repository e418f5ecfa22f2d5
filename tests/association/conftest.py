from pathlib import Path

import pandas as pd
import pytest

from tests.support import build_dataset


@pytest.fixture(scope="session")
def peer_directory():
    return Path(__file__).parent / "peers"


@pytest.fixture(scope="session")
def peer_dataset(peer_directory):
    table = pd.read_csv(peer_directory / "panel.csv", index_col=0)
    return build_dataset(table.drop(columns="y").to_numpy(), traits={"y": table["y"].to_numpy()}, chromosomes=3)
