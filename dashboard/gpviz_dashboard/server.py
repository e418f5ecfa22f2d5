"""The HTTP server for the dashboard and the lessons."""

import socket
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlsplit

import panel as pn

import gpviz
from gpviz.core.project import Project
from gpviz.errors import InputError
from gpviz.messages import Option
from gpviz.runtime.progress import ProgressMonitor, use_monitor
from gpviz_dashboard import apps
from gpviz_dashboard.frame.jobs import ALL_POOLS

_LOOPBACK_HOSTS = ("127.0.0.1", "localhost")


def list_allowed_origins(local_hosts: Sequence[str], origins: Sequence[str], port: int) -> list[str]:
    """Return the `host:port` patterns from which browsers may open a websocket to a server on `port`.

    Each of `origins` is a host name, `host:port` or a URL. Without a port, it is allowed both on `port` and on the
    default port of a reverse proxy, which Bokeh denotes by 80 for HTTP and HTTPS alike.
    """
    patterns = [f"{host}:{port}" for host in local_hosts if ":" not in host]  # Bokeh cannot parse IPv6 addresses.
    for origin in origins:
        try:
            url = urlsplit(origin if "//" in origin else f"//{origin}")
            host, origin_port = url.hostname, url.port
        except ValueError:
            host = None
        if not host or ":" in host:
            raise InputError(
                "invalid_origin", t"{Option('origins')} must be a host name, HOST:PORT or a URL, got '{origin}'."
            )
        ports = {None: (port, 80), 443: (443, 80)}.get(origin_port, (origin_port,))
        patterns += [f"{host}:{allowed_port}" for allowed_port in ports]
    return list(dict.fromkeys(patterns))


def _find_free_port(address: str) -> int:
    """Return a free TCP port on `address`. The allowed origins need it before the server starts to listen."""
    with socket.create_server((address, 0), family=socket.AF_INET6 if ":" in address else socket.AF_INET) as listener:
        return listener.getsockname()[1]


def run_server(project: Project | None, *, port: int, address: str, browser: bool, origins: list[str]) -> None:
    """Serve on `address` and `port` until interrupted. `origins` lists additional host names that browsers may use."""
    apps.initialize_server_process()
    if project is None:
        gpviz.example()  # Fills the cache before the first request.

    def create_dashboard() -> pn.viewable.Viewable:
        return apps.create_dashboard(project)

    def create_lessons() -> pn.viewable.Viewable:
        return apps.create_dashboard(project, app_name="lessons")

    try:
        port = port or _find_free_port(address)
        with use_monitor(ProgressMonitor()):  # Keeps the sessions' progress out of the command's progress bars.
            server = pn.serve(
                {"/": create_dashboard, "/app": create_dashboard, "/lessons": create_lessons},
                port=port,
                address=address,
                websocket_origin=list_allowed_origins([*_LOOPBACK_HOSTS, address], origins, port),
                start=False,  # Otherwise Panel replaces the handler of Ctrl-C.
                show=browser,
                title="gpviz",
                check_unused_sessions_milliseconds=1000,  # The maximum delay before a closed session's jobs stop.
            )
            server.start()
            if not server.io_loop.asyncio_loop.is_running():  # In a notebook, the kernel runs the loop.
                with suppress(KeyboardInterrupt):
                    server.io_loop.start()
    except OSError as error:
        reason = error.strerror
        raise InputError(
            "cannot_listen", t"Cannot listen on {address}:{port}: {reason}. Try another {Option('port')}."
        ) from error
    finally:
        for pool in ALL_POOLS:
            pool.cancel_all()
