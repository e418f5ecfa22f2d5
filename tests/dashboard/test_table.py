"""The content of tables, and the matches of the search box."""

import json

import numpy as np
import pandas as pd

from gpviz.plots.components import order_texts
from gpviz_dashboard.frame.search import match_names
from gpviz_dashboard.frame.table import serialize_table
from tests.support import simulate_panel


def test_a_table_has_every_row_and_sorts_by_value():
    distances = order_texts(["1.2 Mb", "not reached", "130 kb"] * 400, [1.2e6, np.nan, 1.3e5] * 400)
    frame = pd.DataFrame({"line": map(str, range(1200)), "grain_yield": [np.inf, np.nan, 2.5] * 400, "d": distances})
    content = json.loads(serialize_table(frame), parse_constant=int)  # `int` rejects NaN, which is not JSON.
    line, grain_yield, distance = content["columns"]
    assert content["row_count"] == len(content["lines"]) == len(line["texts"]) == 1200
    assert (line["heading"], line["keys"]) == ("Line", None)
    assert (grain_yield["heading"], grain_yield["keys"][1:3]) == ("grain_yield", [None, 2.5])
    assert distance["keys"][:3] == [1, 2, 0]


def test_search_lists_an_exact_match_first_and_treats_the_query_as_text():
    data = simulate_panel()
    marker = data.genotypes.markers.index[0]
    assert match_names(data, "l1")[:2] == ["L1", "L10"]
    assert match_names(data, marker)[0] == marker
    assert match_names(data, ".*") == []
