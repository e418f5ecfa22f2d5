"""The Training sets page."""

from gpviz_dashboard.pages.training.page import TrainingPage

__all__ = ["TrainingPage"]
