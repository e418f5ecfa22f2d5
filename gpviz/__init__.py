"""Genomic prediction for plant breeding. Each public name is imported on first use."""

lazy from gpviz.association.architecture import genomic_correlations, heritability_by_tagging
lazy from gpviz.association.scan import gwas
lazy from gpviz.cli.dashboard import page, serve
lazy from gpviz.core.dataset import Dataset, subset
lazy from gpviz.core.project import Project
lazy from gpviz.core.result import Result
lazy from gpviz.crosses.effects import estimate_marker_effects
lazy from gpviz.crosses.mating import plan_matings
lazy from gpviz.crosses.prediction import predict_crosses
lazy from gpviz.environments.allocation import allocate_lines
lazy from gpviz.environments.interaction import analyze_gxe
lazy from gpviz.errors import InputError, Unavailable
lazy from gpviz.examples import example
lazy from gpviz.hybrids.prediction import predict_hybrids
lazy from gpviz.imputation.impute import impute_genotypes
lazy from gpviz.io.load import add_batch, load
lazy from gpviz.io.project_file import load_project, save_project
lazy from gpviz.io.questions import AmbiguousInput, Choice, Question
lazy from gpviz.io.read_plan import ReadPlan, inspect_files
lazy from gpviz.io.write import write_csv
lazy from gpviz.linkage.concordance import concordance
lazy from gpviz.linkage.decay import ld_decay
lazy from gpviz.linkage.frequencies import allele_frequencies
lazy from gpviz.linkage.tagging import tagging
lazy from gpviz.models.registry import register_model
lazy from gpviz.prepare.exclusions import exclude_samples
lazy from gpviz.prepare.filters import apply_filters
lazy from gpviz.prepare.overview import inspect
lazy from gpviz.prepare.sample_checks import check_samples
lazy from gpviz.prepare.trials import line_values, remove_field_trend, trial
lazy from gpviz.reporting.report import report
lazy from gpviz.runtime.cache import configure_cache
lazy from gpviz.runtime.executors import workers
lazy from gpviz.sampling.design import design
lazy from gpviz.sampling.distances import training_distances
lazy from gpviz.sampling.reliability import reliability_curve
lazy from gpviz.selection.prediction import predict
lazy from gpviz.selection.shortlist import shortlist
lazy from gpviz.simulation.simulate import simulate
lazy from gpviz.structure.ancestry import ancestry
lazy from gpviz.structure.diversity import diversity
lazy from gpviz.structure.groups import groups
lazy from gpviz.structure.ibd import ibd
lazy from gpviz.structure.kinship import kinship
lazy from gpviz.structure.pca import pca
lazy from gpviz.transforms.effect import transform_effect
lazy from gpviz.transforms.marker_table import markers
lazy from gpviz.validation.cross_validation import cv
lazy from gpviz.validation.design_study import compare_designs

__version__ = "0.1.0"

__all__ = [
    "AmbiguousInput",
    "Choice",
    "Dataset",
    "InputError",
    "Project",
    "Question",
    "ReadPlan",
    "Result",
    "Unavailable",
    "add_batch",
    "allele_frequencies",
    "allocate_lines",
    "analyze_gxe",
    "ancestry",
    "apply_filters",
    "check_samples",
    "compare_designs",
    "concordance",
    "configure_cache",
    "cv",
    "design",
    "diversity",
    "estimate_marker_effects",
    "example",
    "exclude_samples",
    "genomic_correlations",
    "groups",
    "gwas",
    "heritability_by_tagging",
    "ibd",
    "impute_genotypes",
    "inspect",
    "inspect_files",
    "kinship",
    "ld_decay",
    "line_values",
    "load",
    "load_project",
    "markers",
    "page",
    "pca",
    "plan_matings",
    "predict",
    "predict_crosses",
    "predict_hybrids",
    "register_model",
    "reliability_curve",
    "remove_field_trend",
    "report",
    "save_project",
    "serve",
    "shortlist",
    "simulate",
    "subset",
    "tagging",
    "training_distances",
    "transform_effect",
    "trial",
    "workers",
    "write_csv",
]
