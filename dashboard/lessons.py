"""The lessons, for `panel serve dashboard/lessons.py`."""

from gpviz_dashboard.apps import create_lessons

create_lessons().servable()
