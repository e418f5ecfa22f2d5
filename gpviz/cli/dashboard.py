"""The library's entry points to the dashboard.

`gpviz_dashboard` depends on the `gpviz` namespace, which exports these functions, so it is imported at call time.
"""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from gpviz.core.dataset import Dataset
from gpviz.core.project import Project


def serve(
    data: Dataset | Project | None = None,
    *,
    port: int = 5006,
    address: str = "127.0.0.1",
    browser: bool = True,
    origins: Sequence[str] = (),
    unfiltered: Dataset | None = None,
) -> None:
    """Serve the dashboard until the process is interrupted.

    Parameters
    ----------
    data : Dataset or Project, default None
        The dataset or project that each browser tab starts with. None uses the default example.
    port : int, default 5006
        The TCP port to listen on.
    address : str, default "127.0.0.1"
        The network interface to listen on. The default accepts connections from this machine only.
    browser : bool, default True
        Whether to open the dashboard in a web browser.
    origins : sequence of str, default ()
        Additional host names under which browsers may reach the server.
    unfiltered : Dataset, default None
        `data` before filtering. If it is given, relaxing a filter on the Data page restores dropped markers.

    Raises
    ------
    InputError
        `cannot_listen` if the server cannot listen on `address` and `port`.

    Examples
    --------
    >>> gpviz.serve(gpviz.example("wheat"), port=8000)  # doctest: +SKIP
    """
    server = import_module("gpviz_dashboard.server")
    project = Project.from_filtered(data, unfiltered) if isinstance(data, Dataset) else data
    server.run_server(project, port=port, address=address, browser=browser, origins=list(origins))


def page(name: str, data: Any, **settings: Any) -> Any:
    """Create one page of the dashboard, for display in a notebook cell.

    Parameters
    ----------
    name : str
        "data", "linkage", "structure", "training", "accuracy", "architecture", "selection" or "crosses".
    data : Dataset, Project or Store
        The dataset or project to show. Pass another page's `store` to share the data and the selected lines with it.
    **settings
        The initial values of the page's controls, by the parameter names that its links use.

    Returns
    -------
    Page
        The page. Its `result` is the current result, and `selected` lists the IDs of the selected lines.

    Raises
    ------
    InputError
        `unknown_name` if there is no such page.

    Examples
    --------
    >>> structure_page = gpviz.page("structure", gpviz.example("wheat"))
    """
    return import_module("gpviz_dashboard.apps").create_page(name, data, **settings)
