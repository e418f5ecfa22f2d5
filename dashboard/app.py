"""The dashboard, for `panel serve dashboard/app.py`."""

from gpviz_dashboard.apps import create_dashboard

create_dashboard().servable()
