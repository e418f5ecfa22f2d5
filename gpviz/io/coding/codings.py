"""Detection of the coding of numeric genotypes, and its check against the genotype frequencies."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from gpviz.errors import InputError
from gpviz.io.questions import Choice, Question, ask_question
from gpviz.io.read_options import MAX_PLOIDY, ReadOptions
from gpviz.io.tables.values import parse_numbers
from gpviz.messages import Option

ALLELE_PAIR_DOSAGES = {11: 0, 12: 1, 21: 1, 22: 2}
"""The dosage of each call that is written as two numbered alleles."""

_MIN_COMMON_FRACTION = 0.01  # A value in at least this fraction of the calls is not a typing error.
_MIN_SIZE_FOR_FREQUENCIES = 20  # The minimum number of lines and of markers for the frequency checks.
_MAX_SAMPLED_MARKERS = 1000
_INBREEDING_COEFFICIENTS = np.array([0, -0.5, -0.3, -0.15, 0.15, 0.3, 0.5, 0.7, 0.85, 0.93, 0.97, 0.99, 0.999])


@dataclass(frozen=True)
class NumericCoding:
    """The conversion dosage = (value + `shift`) x `scale`, overridden for the values in `dosage_by_value`."""

    description: str
    ploidy: int
    valid_values: Collection[int]  # After rounding.
    shift: float = 0
    scale: float = 1
    dosage_by_value: dict[int, float] | None = None


def check_coding(dosages: np.ndarray, coding: NumericCoding, options: ReadOptions, file_name: str) -> None:
    """Ask for the coding if the genotype frequencies in `dosages` (markers x lines) contradict an inferred `coding`."""
    is_plain_diploid = not coding.dosage_by_value and (coding.ploidy, coding.scale) == (2, 1)
    if options.coding or not is_plain_diploid or min(dosages.shape) < _MIN_SIZE_FOR_FREQUENCIES:
        return
    sample = dosages[:: len(dosages) // _MAX_SAMPLED_MARKERS + 1]
    counts = np.array([np.count_nonzero(sample == dosage, axis=1) for dosage in range(3)])
    low_code, middle_code, high_code = (dosage - int(coding.shift) for dosage in range(3))
    if counts.sum() < np.count_nonzero(sample >= 0) / 2 or not counts[1:].any(axis=1).all():
        return  # Imputed dosages have no genotype classes, and an inbred panel has no heterozygotes.
    low_is_missing = Choice(str(low_code), f"{middle_code} and {high_code} are the two homozygotes", "missing_calls")
    as_read = Choice("centred" if low_code < 0 else "dosage", f"{middle_code} is the heterozygote")
    if not counts[0].any():
        if not low_code:
            evidence = t"'{file_name}' holds 1 and 2, but no 0."
            ask_question(Question("coding", [low_is_missing, as_read], evidence, code="coding_without_zero"))
        return
    counts = counts[:, np.count_nonzero(counts, axis=0) > 1]
    low_fit, middle_fit, high_fit = (_compute_deviances(np.roll(counts, 1 - middle, axis=0)) for middle in range(3))
    if not counts.size or middle_fit[0] < 2:
        return
    # An F2 with the heterozygote last also fits as dosages, but only with inbreeding that it does not otherwise need.
    is_in_equilibrium = high_fit[0] < 2 and middle_fit[0] > 3 * high_fit[0]
    if is_in_equilibrium or 2 * min(low_fit.min(), high_fit.min()) < middle_fit.min() > 2:
        het_last = Choice("het-last", f"{high_code} is the heterozygote")
        is_het_last = is_in_equilibrium or high_fit.min() < low_fit.min()
        evidence = t"The genotype frequencies in '{file_name}' are implausible if {middle_code} is the heterozygote."
        choices = [het_last if is_het_last else low_is_missing, as_read]
        ask_question(Question("coding", choices, evidence, code="implausible_genotype_frequencies"))


def _compute_deviances(counts: np.ndarray) -> np.ndarray:
    """Return the mean deviance per marker of `counts` (AA, AB, BB x markers) for each inbreeding coefficient.

    Each marker has its own allele frequency. The deviance is near 1 if the coefficient is right for all markers.
    """
    line_counts = counts.sum(axis=0)
    p = (counts[2] + counts[1] / 2) / line_counts
    heterozygosity = 2 * p * (1 - p) * (1 - _INBREEDING_COEFFICIENTS[:, None])
    expected = np.stack([1 - p - heterozygosity / 2, heterozygosity, p - heterozygosity / 2], axis=1).clip(1e-4)
    expected *= line_counts / expected.sum(axis=1, keepdims=True)
    return 2 * (counts * np.log(np.maximum(counts, 1) / expected)).sum(axis=(1, 2)) / max(counts.shape[1], 1)


def detect_coding(
    value_counts: dict[int, int], fraction_extremes: list[float], options: ReadOptions, file_name: str
) -> NumericCoding:
    """Infer the coding from the counts of the rounded values and the extremes of the non-integer values."""
    if 2 * sum(value_counts.get(pair, 0) for pair in ALLELE_PAIR_DOSAGES) > sum(
        value_counts.values()
    ) - value_counts.get(0, 0):
        description = "pairs of alleles such as 11 and 12, counting allele 2"
        return NumericCoding(
            description, 2, [0, *ALLELE_PAIR_DOSAGES], dosage_by_value={**ALLELE_PAIR_DOSAGES, 0: np.nan}
        )
    # A value that is separated from the others by a gap fits no coding, and must not affect the choice of one.
    bound = options.ploidy or next(
        value for value in range(2, MAX_PLOIDY + 2) if value + 1 not in value_counts or value > MAX_PLOIDY
    )
    value_counts = {
        value: count for value, count in value_counts.items() if -max(bound // 2, 2) <= value <= max(bound, 3)
    } or {0: 0}
    values, min_value, max_value = value_counts.keys(), min(value_counts), max(value_counts)
    is_within_unit_range = max_value <= 1 and max(fraction_extremes, default=0) <= 1.05
    is_centred = value_counts.get(-1, 0) > (0 if -2 in values else value_counts.get(2, 0))
    coding_name = options.coding or ("centred" if is_centred else "proportion" if is_within_unit_range else "dosage")
    ploidy = options.ploidy or 2
    is_integer_diploid = ploidy == 2 and not fraction_extremes
    if coding_name == "het-last":
        low_code = int(max_value == 3)
        if not is_integer_diploid or min_value < low_code or max_value > 3:
            raise InputError(
                "invalid_het_last_values",
                t"'{file_name}' holds numbers other than 0/1/2 or 1/2/3. Omit {Option('coding')}.",
            )
        description = f"numbers where {low_code} and {low_code + 1} are the two homozygotes"
        return NumericCoding(description, 2, values, dosage_by_value={low_code: 0, low_code + 1: 2, low_code + 2: 1})
    if (
        is_integer_diploid
        and values == {1, 2}
        and 0 in parse_numbers(options.missing_call_codes)
        and not options.coding
    ):
        return NumericCoding("1 and 2, the two homozygotes", 2, values, shift=-1, scale=2)
    if (
        is_integer_diploid
        and values == {1, 2, 3}
        and coding_name == "dosage"
        and _is_range_supported(value_counts, 1, 3)
        and value_counts[3] > value_counts[1] / 20
    ):
        return NumericCoding("numbers from 1 to 3, the two homozygotes", 2, values, shift=-1)
    if coding_name == "proportion":
        description = "numbers from 0 to 1, where 0 and 1 are the two homozygotes"
        return NumericCoding(description, ploidy, range(2), scale=ploidy)
    if coding_name == "centred":
        is_tetraploid_range = (min_value, max_value) == (-2, 2) and _is_range_supported(value_counts, -2, 2)
        if not options.ploidy and is_tetraploid_range and not fraction_extremes:
            ploidy = 4
        bound = ploidy // 2 if max(max_value, -min_value) > 1 and ploidy > 2 else 1
        description = f"numbers from -{bound} to {bound}, the two homozygotes"
        return NumericCoding(description, ploidy, range(-bound, bound + 1), bound, ploidy / (2 * bound))
    if not options.ploidy:
        ploidy = next((level for level in range(MAX_PLOIDY, 2, -2) if _is_range_supported(value_counts, 1, level)), 2)
    return NumericCoding(f"dosages from 0 to {ploidy}", ploidy, range(ploidy + 1))


def _is_range_supported(value_counts: dict[int, int], min_value: int, max_value: int) -> bool:
    """Return True if every value in the inclusive range occurs, and the top two are too frequent to be errors."""
    top_count = value_counts.get(max_value, 0) + value_counts.get(max_value - 1, 0)
    is_common = top_count > 2 and top_count >= _MIN_COMMON_FRACTION * sum(value_counts.values()) / max_value
    return is_common and all(value in value_counts for value in range(min_value, max_value + 1))
