"""The admixture model G = QF, fitted by constrained alternating least squares."""

import numpy as np

from gpviz.core.arrays import FloatArray, IntArray
from gpviz.core.genotypes import Genotypes
from gpviz.errors import InputError, validate_integer
from gpviz.messages import Option
from gpviz.runtime.cache import cached
from gpviz.runtime.progress import track_progress
from gpviz.structure.axes import compute_principal_axes

MAX_GROUPS = 40
_MAX_ITERATIONS = 300
# F is shrunk toward the panel's allele frequencies. Otherwise the ancestral populations converge to the most extreme
# lines, and the other lines of an unmixed group appear admixed.
_FREQUENCY_SHRINKAGE = 0.03
_CONVERGENCE_TOLERANCE = 2e-4  # on the largest change of any element of Q in one iteration
_K_MEANS_RESTARTS = 10
_K_MEANS_MAX_ITERATIONS = 50


@cached
def fit_admixture(genotypes: Genotypes, n_groups: int) -> FloatArray:
    """Return the ancestry proportions Q, of shape (lines, `n_groups`), whose rows sum to 1.

    Columns are sorted by the number of lines in which they are the largest proportion, in descending order. G, the
    dosages divided by the ploidy, is replaced by its rank-`n_groups` approximation from a constant and the leading
    PCs. Q and the allele frequencies F are then updated alternately from a k-means initialisation, so the iterations
    do not read the genotypes.
    """
    axes, n_lines = compute_principal_axes(genotypes), genotypes.n_lines
    maximum = min(len(axes.eigenvalues) + 1, MAX_GROUPS)
    if validate_integer("n_groups", n_groups, 1) > maximum:
        raise InputError(
            "too_many_groups", t"{Option('n_groups')} must be from 1 to {maximum} for these lines, got {n_groups}."
        )
    if n_groups == 1:
        return np.ones((n_lines, 1))
    eigenvectors = axes.eigenvectors[:, : n_groups - 1]
    basis = np.column_stack([np.ones(n_lines), eigenvectors])
    loadings = np.empty((n_groups, genotypes.n_markers))
    loadings[0] = genotypes.allele_frequency
    for chunk, block in genotypes.iter_blocks(dtype=np.float32):
        loadings[1:, chunk] = eigenvectors.T.astype(np.float32) @ block / genotypes.ploidy
    proportions = np.eye(n_groups)[_cluster_k_means(axes.scores[:, : n_groups - 1], n_groups)]
    for _ in track_progress(range(_MAX_ITERATIONS), "Ancestry"):
        frequencies = np.linalg.pinv(proportions) @ basis @ loadings
        np.clip(frequencies, 0, 1, out=frequencies)
        # Rows of Q sum to 1, so centring both G and F gives an equivalent problem with a smaller condition number.
        frequencies -= loadings[0]
        frequencies *= 1 - _FREQUENCY_SHRINKAGE
        linear_terms = eigenvectors @ (loadings[1:] @ frequencies.T)
        previous_proportions = proportions
        proportions = _minimize_on_simplex(frequencies @ frequencies.T, linear_terms, proportions)
        if np.abs(proportions - previous_proportions).max() < _CONVERGENCE_TOLERANCE:
            break
    group_sizes = np.bincount(proportions.argmax(axis=1), minlength=n_groups)
    return proportions[:, np.argsort(-group_sizes, kind="stable")]


def _minimize_on_simplex(gram: FloatArray, linear_terms: FloatArray, proportions: FloatArray) -> FloatArray:
    """Take accelerated projected gradient steps on q'Gq/2 - t'q, from each row q of `proportions`.

    G is `gram`, and t is the corresponding row of `linear_terms`.
    """
    step_size, extrapolated = 1 / np.linalg.eigvalsh(gram)[-1], proportions
    for iteration in range(len(gram) + 2):
        previous_proportions = proportions
        proportions = _project_onto_simplex(extrapolated - step_size * (extrapolated @ gram - linear_terms))
        extrapolated = proportions + iteration / (iteration + 3) * (proportions - previous_proportions)
    return proportions


def _project_onto_simplex(points: FloatArray) -> FloatArray:
    """Return the Euclidean projection of each row of `points` onto the probability simplex."""
    thresholds = (np.cumsum(-np.sort(-points, axis=1), axis=1) - 1) / np.arange(1, points.shape[1] + 1)
    return np.maximum(points - thresholds.max(axis=1, keepdims=True), 0)


def _cluster_k_means(points: FloatArray, n_clusters: int) -> IntArray:
    """Return the cluster label of each row of `points`, from the seeded k-means++ run with the lowest inertia.

    scikit-learn's implementation is not used because importing it takes longer than the whole admixture fit.
    """
    rng = np.random.default_rng(0)
    best_labels, min_inertia = np.zeros(len(points), dtype=int), np.inf
    for _ in track_progress(range(_K_MEANS_RESTARTS), "Clustering"):
        centroids, squared_distances = np.empty((n_clusters, points.shape[1])), np.full(len(points), 1e9)
        for centroid in centroids:
            centroid[:] = points[rng.choice(len(points), p=squared_distances / squared_distances.sum())]
            squared_distances = np.minimum(squared_distances, ((points - centroid) ** 2).sum(axis=1) + 1e-30)
        labels = np.full(len(points), -1)
        for _ in range(_K_MEANS_MAX_ITERATIONS):
            previous_labels = labels
            labels = ((centroids**2).sum(axis=1) - 2 * points @ centroids.T).argmin(axis=1)
            if (labels == previous_labels).all():
                break
            membership = np.eye(n_clusters)[labels]
            centroids = membership.T @ points / np.maximum(membership.sum(axis=0), 1)[:, None]
        if (inertia := ((points - centroids[labels]) ** 2).sum()) < min_inertia * (1 - 1e-9):
            best_labels, min_inertia = labels, inertia
    return best_labels
