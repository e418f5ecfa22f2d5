"""The registry of marker transforms."""

from gpviz.core.registry import Registry, RegistryEntry

TRANSFORMS = Registry(
    "transform",
    RegistryEntry("base", "Base", "gpviz.transforms.base:Base", "Centred dosages, otherwise untransformed."),
    RegistryEntry("pca", "PCA", "gpviz.transforms.pca:PCA", "Principal components. Same as Base for GBLUP and RKHS."),
    RegistryEntry("cor", "Cor", "gpviz.transforms.cor:Cor", "Markers decorrelated within each chromosome."),
    RegistryEntry("ld", "LD", "gpviz.transforms.ld:LD", "Markers weighted so that each region in LD counts once."),
)
