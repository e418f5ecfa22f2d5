"""The Selection page: GEBVs, the selection index, the shortlist and the report."""

from gpviz_dashboard.pages.selection.page import SelectionPage

__all__ = ["SelectionPage"]
