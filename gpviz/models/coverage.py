"""The marker coverage of a model's features."""

from gpviz.mixed.marker_coverage import estimate_marker_coverage
from gpviz.models.feature_source import FeatureSource
from gpviz.transforms.features import Features


def get_feature_coverage(features: FeatureSource) -> float:
    """Return the marker coverage of `features`, or 1 for a plain array, whose columns need not be markers."""
    return estimate_marker_coverage(features.genotypes) if isinstance(features, Features) else 1.0
