"""The registry of dashboard pages, in menu order."""

from gpviz.core.registry import Registry, RegistryEntry

PAGES = Registry(
    "page",
    RegistryEntry("data", "Data", "gpviz_dashboard.pages.data:DataPage"),
    RegistryEntry("linkage", "Linkage", "gpviz_dashboard.pages.linkage:LinkagePage"),
    RegistryEntry("structure", "Structure", "gpviz_dashboard.pages.structure:StructurePage"),
    RegistryEntry("training", "Training sets", "gpviz_dashboard.pages.training:TrainingPage"),
    RegistryEntry("accuracy", "Accuracy", "gpviz_dashboard.pages.accuracy:AccuracyPage"),
    RegistryEntry("architecture", "Trait architecture", "gpviz_dashboard.pages.architecture:ArchitecturePage"),
    RegistryEntry("selection", "Selection", "gpviz_dashboard.pages.selection:SelectionPage"),
    RegistryEntry("crosses", "Crosses", "gpviz_dashboard.pages.crosses:CrossesPage"),
)
