"""The result of a cross-validation."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from gpviz.core.result import Result
from gpviz.errors import Unavailable, resolve_name
from gpviz.messages import Note
from gpviz.validation import cv_notes
from gpviz.validation.ability import compute_fisher_mean
from gpviz.validation.comparison import Contrasts, select_shared_folds, summarize_folds
from gpviz.validation.splitters import RANDOM_SPLITS

MARGIN_LABEL = "(Mean)"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CrossValidation(Result):
    """The predictive ability of each procedure in each fold, with means, tests and out-of-fold predictions.

    Attributes
    ----------
    table : pandas.DataFrame
        One row for each trait, procedure and fold.

        - `trait`: the trait
        - `transform`, `model`, `scheme`: the registered names that define the procedure
        - `repeat`, `fold`: the split, both counted from 1
        - `ability`: the correlation of predicted with observed values in the test fold
        - `ability_within`: the same after centering within groups; NaN if the fold holds one group
        - `baseline`: the ability of predicting each line by its group's training mean
        - `accuracy`: the correlation of predicted with true genetic values in the tested environment, if known
        - `auc`: the area under the ROC curve, for a 0/1 trait
        - `procedure`: the label of the procedure
        - `n_train`, `n_test`: the number of training records and of test lines
        - `undefined`: the reason why the fold has no ability
        - `group`: the left-out group, with `split="groups"`
        - `year`: the predicted year, with `split="forward"`
        - `environment`: the tested environment, if one was chosen
        - `h2`, `boundary`: the estimated heritability, and which variance was estimated as zero
        - `bandwidth`, `threshold`, `n_features`, `n_qtl`, `r_hat`, `ess`, `converged`, `group_share`: the
          diagnostics of the models that report them
    means : pandas.DataFrame
        One row for each trait and procedure, with the four correlations averaged on Fisher's z scale, and the mean
        `auc`. A provisional result uses only the folds that the procedures share, and has no tests.

        - `se`: the standard error of `ability`, corrected for overlapping training sets
        - `folds`, `undefined`, `at_boundary`, `unconverged`: the number of folds, and of those that have no ability, a
          variance of zero or an unconverged sampler
        - `r_hat`, `ess`: the largest R-hat and the smallest effective sample size
        - `against`, `difference`, `t`, `p`: the control, the gain in ability over it, the corrected t statistic and
          Dunnett's adjusted p-value
        - `identical_to`: an earlier procedure with the same ability in every fold; the two count as one comparison
    predictions : pandas.DataFrame
        One row for each test line of each fit: `trait`, `procedure`, `repeat`, `fold`, `line`, `group`, `observed` and
        `predicted`.
    notes : list of Note
        The statements of the verdicts, each with a `code` and `fields`.
    traits : tuple of str
        The validated traits.
    procedures : pandas.DataFrame
        Every planned procedure, finished or not, with the names and labels of its scheme, transform and model.
    contrasts : mapping
        For each trait, the control of each tested procedure.
    folds : int
        The number of random folds.
    degrees_of_freedom : str
        "folds" or "paper".
    split : str
        "random", "cv2", "forward" or "groups".
    population, environment : str or None
        The group and the environment that were tested on; None means all.
    selected_procedures : mapping
        For each trait, the label of the procedure that a two-step selection chose. Empty otherwise.
    secondary_traits : tuple of str
        The traits whose records MT-GBLUP keeps for the test lines.
    pending_count : int
        The number of fits that a provisional result still lacks.
    is_provisional : bool
        Whether fits are pending, because the study is running or was cancelled.

    Examples
    --------
    >>> result = gpviz.cv(gpviz.simulate(n_lines=100, n_markers=300), repeats=2)
    >>> result.best()
    'Base – GBLUP'
    >>> result.notes[0].code
    'single_procedure'
    """

    predictions: pd.DataFrame
    traits: tuple[str, ...]
    procedures: pd.DataFrame
    contrasts: Mapping[str, Contrasts]
    folds: int
    degrees_of_freedom: str
    split: str
    population: str | None
    environment: str | None
    selected_procedures: Mapping[str, str]
    secondary_traits: tuple[str, ...] = ()
    pending_count: int = 0

    @property
    def is_provisional(self) -> bool:
        """Whether fits are pending, because the study is running or was cancelled."""
        return self.pending_count > 0

    @cached_property
    def _compared_table(self) -> pd.DataFrame:
        """The rows of `table` that means and figures use: in a provisional result, those of the shared folds."""
        if not self.is_provisional:
            return self.table
        is_repeated = self.table["procedure"].notna()
        for trait, selected in self.selected_procedures.items():
            procedures = self.procedures.set_index(["scheme", "transform", "model"])["procedure"]
            controls = [procedures[contrast.control] for contrast in self.contrasts[trait].values()]
            is_repeated &= (self.table["trait"] != trait) | self.table["procedure"].isin([selected, *controls])
        shared_rows = select_shared_folds(self.table[is_repeated], self.folds)
        return self.table[~is_repeated | self.table.index.isin(shared_rows.index)]

    @cached_property
    def means(self) -> pd.DataFrame:
        """The means, diagnostic counts and test of each trait and procedure."""
        means = summarize_folds(self._compared_table, self.contrasts, self.folds, self.degrees_of_freedom)
        if self.is_provisional:
            means = means.assign(t=np.nan, p=np.nan)
        return means if self.split in RANDOM_SPLITS else means.assign(se=np.nan)

    @property
    def notes(self) -> list[Note]:
        """The statements of the verdicts on all traits."""
        return [note for trait in self.traits for note in self._iter_notes(trait)]

    def find_trait(self, trait: str | None = None) -> str:
        """Return the validated trait that `trait` names, or the first one if it is None."""
        return self.traits[0] if trait is None else resolve_name(trait, self.traits, "cross-validated trait")

    def get_trait_folds(self, trait: str | None = None) -> pd.DataFrame:
        """Return the rows of `table` for `trait`; in a provisional result, only those of the shared folds."""
        return self._compared_table[self._compared_table["trait"] == self.find_trait(trait)]

    def get_trait_means(self, trait: str | None = None) -> pd.DataFrame:
        """Return the rows of `means` for `trait`."""
        return self.means[self.means["trait"] == self.find_trait(trait)]

    def get_compared_means(self, trait: str | None = None) -> pd.DataFrame:
        """Return the rows of `means` for `trait`; after a two-step selection, only those that were repeated."""
        means = self.get_trait_means(trait)
        if (selected := self.selected_procedures.get(self.find_trait(trait))) is None:
            return means
        tested = means.dropna(subset="against")
        return means[means["procedure"].isin([selected, *tested["procedure"], *tested["against"]])]

    def best(self, trait: str | None = None) -> str:
        """Return the procedure with the highest mean ability, among those with the fewest undefined folds."""
        means = self.get_compared_means(trait).dropna(subset="ability")
        if means.empty:
            raise self.create_no_ability_error(trait)
        means = cv_notes.drop_identical_procedures(means[means["undefined"] == means["undefined"].min()])
        return str(means["procedure"].iloc[means["ability"].round(6).argmax()])

    def create_no_ability_error(self, trait: str | None = None) -> Unavailable:
        """Create the error for a `trait` that has no defined ability. Its text is the verdict on `trait`."""
        return Unavailable("no_defined_ability", t"{self.verdict(trait)}", trait=self.find_trait(trait))

    def grid(self, trait: str | None = None) -> pd.DataFrame:
        """Return the mean ability by transform and model under the first scheme, with margins; NaN where pending.

        After a two-step selection this uses only the screening, so that every entry is based on the same folds.
        """
        procedures = self.procedures[self.procedures["scheme"] == self.procedures["scheme"].iloc[0]]
        folds = self.get_trait_folds(trait)
        folds = folds[folds["repeat"] == 1] if self.selected_procedures else folds
        mean_abilities = folds.groupby("procedure")["ability"].agg(compute_fisher_mean)
        procedures = procedures.assign(ability=procedures["procedure"].map(mean_abilities).astype(float))
        grid = procedures.pivot(index="transform_label", columns="model_label", values="ability")
        grid = grid.loc[procedures["transform_label"].unique(), procedures["model_label"].unique()]
        grid[MARGIN_LABEL] = [compute_fisher_mean(row) for row in grid.to_numpy()]
        grid.loc[MARGIN_LABEL] = [compute_fisher_mean(column) for column in grid.to_numpy().T]
        return grid.rename_axis(index="transform", columns="model")

    def get_out_of_fold_predictions(self, trait: str | None = None, procedure: str | None = None) -> pd.DataFrame:
        """Return the rows of `predictions` for the first repeat of `procedure`, by default the best one."""
        trait, rows = self.find_trait(trait), self.predictions
        if procedure is None:
            procedure = self.best(trait)
        procedure = resolve_name(procedure, self.procedures["procedure"], "procedure")
        return rows[(rows["trait"] == trait) & (rows["procedure"] == procedure) & (rows["repeat"] == 1)]

    def compute_calibration_slope(self, trait: str | None = None, procedure: str | None = None) -> float:
        """Compute the within-fold slope of observed on predicted values. Under 1, predictions are overdispersed."""
        rows = self.get_out_of_fold_predictions(trait, procedure).dropna(subset="predicted")
        centered = rows["predicted"] - rows.groupby("fold")["predicted"].transform("mean")
        return float(centered @ rows["observed"] / (centered @ centered)) if centered.any() else np.nan

    def summary(self) -> str:
        """Return the verdicts on all traits."""
        return " ".join(self.verdict(trait) for trait in self.traits)

    def verdict(self, trait: str | None = None) -> str:
        """Return a statement of which procedure is best for `trait`, if the data can tell, followed by any warnings."""
        notes = list(self._iter_notes(self.find_trait(trait)))
        return f"{notes[0].topic}: {' '.join(note.text for note in notes)}"

    def format_target(self) -> str:
        """Return the tested population and environment as a phrase; empty if neither is set."""
        return " and ".join(name for name in (self.population, self.environment) if name is not None)

    def _iter_notes(self, trait: str) -> Iterator[Note]:
        topic = f"{trait} in {target}" if (target := self.format_target()) else trait
        means, folds = self.get_compared_means(trait), self.get_trait_folds(trait)
        if self.is_provisional:
            done_count, planned_count = len(self.table), len(self.table) + self.pending_count
            yield cv_notes.describe_progress(topic, means, done_count, planned_count)
            return
        if means["ability"].isna().all():
            yield Note("no_defined_ability", topic, t"no predictive ability could be computed.", is_warning=True)
        else:
            best = means[means["procedure"] == self.best(trait)].iloc[0]
            best_folds = folds[folds["procedure"] == best.procedure]
            if self.split not in RANDOM_SPLITS:
                yield from cv_notes.iter_fixed_split_notes(topic, means, best, best_folds, self.split)
            else:
                yield from cv_notes.iter_ranking_notes(topic, means, best, is_two_step=bool(self.selected_procedures))
                if self.degrees_of_freedom == "paper" and means["p"].notna().any():
                    yield Note("paper_test", topic, t"The p-values use the LD paper's liberal degrees of freedom.")
                yield from cv_notes.iter_precision_notes(topic, best, best_folds, self.predictions)
            yield from cv_notes.iter_binary_trait_notes(topic, best)
            yield from cv_notes.iter_structure_notes(topic, best)
            if self.split == "cv2":
                yield Note("hidden_cells", topic, t"Abilities are within environments, for lines hidden in only some.")
            if secondary_traits := list(self.secondary_traits):
                template = (
                    t"MT-GBLUP also uses the test lines' {secondary_traits:items}. Its ability excludes the "
                    t"non-marker covariance between traits, such as shared plot error."
                )
                yield Note("secondary_traits", topic, template)
        yield from cv_notes.iter_diagnostic_notes(topic, self.get_trait_means(trait), folds)

    def _build_display_table(self) -> pd.DataFrame:
        columns = ["trait", "procedure", "ability", "se", "auc", "ability_within", "accuracy", "difference", "p"]
        return self.means[columns].dropna(axis=1, how="all").round(3)

    def __repr__(self) -> str:
        table_text = self._build_display_table().to_string(index=False, na_rep="")
        return f"CrossValidation of {self.data_label}\n{table_text}\n{self.summary()}"

    def _render_table_html(self) -> str:
        return self._build_display_table().to_html(index=False, na_rep="")
