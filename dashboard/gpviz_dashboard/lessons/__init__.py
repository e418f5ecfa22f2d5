"""The seven lessons, each of which fits on one screen. Their experiments are in `gpviz.lessons`."""

from gpviz.core.registry import Registry, RegistryEntry

LESSONS = Registry(
    "lesson",
    RegistryEntry("ld", "1 LD", "gpviz_dashboard.lessons.ld:LdLesson"),
    RegistryEntry("accuracy", "2 Accuracy", "gpviz_dashboard.lessons.accuracy:AccuracyLesson"),
    RegistryEntry("weighting", "3 Accounting for LD", "gpviz_dashboard.lessons.weighting:WeightingLesson"),
    RegistryEntry("training", "4 Training sets", "gpviz_dashboard.lessons.training:TrainingLesson"),
    RegistryEntry("pitfalls", "5 Pitfalls", "gpviz_dashboard.lessons.pitfalls:PitfallsLesson"),
    RegistryEntry("sparse", "6 Sparse testing", "gpviz_dashboard.lessons.sparse_testing:SparseTestingLesson"),
    RegistryEntry("cycles", "7 Cycles", "gpviz_dashboard.lessons.cycles:CyclesLesson"),
)
