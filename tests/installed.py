"""Check an installed gpviz from outside the checkout: `python -m tests.installed PATH/TO/gpviz`."""

import json
import subprocess
import sys
import tempfile

from tests.browser.driver import Tab, launch_chromium, start_server

with tempfile.TemporaryDirectory() as elsewhere:
    program = sys.argv[1]
    inspected = subprocess.run(
        [program, "inspect", "--example", "wheat"], cwd=elsewhere, capture_output=True, check=True
    )
    assert json.loads(inspected.stdout)["lines"] > 100
    with (
        start_server(command=(program, "serve", "--no-browser"), cwd=elsewhere) as server,
        launch_chromium() as browser,
    ):
        tab = Tab(browser, server)
        for path, query in (("/", {}), ("/", {"page": "accuracy"}), ("/lessons", {})):
            tab.open(path, **query)
            tab.page.locator(".figure-card canvas").first.wait_for()
        assert tab.errors == [], tab.errors
        assert "Traceback" not in server.log, server.log
print(f"{program} serves the dashboard")
