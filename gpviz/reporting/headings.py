"""The readable heading of each column name that gpviz's tables use. CSV files keep the names."""

COLUMN_HEADINGS = {
    **{
        name: name.capitalize().replace("_", " ")
        for name in (
            *("line", "lines", "group", "family", "marker", "markers", "chromosome", "position", "allele", "effect"),
            *("trait", "environment", "model", "transform", "method", "scoring", "size", "rank", "status", "topic"),
            *("reliability", "observed", "candidate", "included", "target", "kinship", "genotypic_value", "usefulness"),
            *("genotypic_reliability", "mean", "mean_distance", "expected_heterozygosity", "observed_heterozygosity"),
        )
    },
    **{f"PC{number}": f"PC{number} score" for number in range(1, 11)},
    "difference": "Relative difference",
    "distance": "Distance to training set",
    "far": "Far from training",
    "index": "Selection index",
    "maf": "MAF",
    "nearest": "Nearest line",
    "parent1": "Parent 1",
    "parent2": "Parent 2",
    "pick": "Order",
    "polymorphic": "Polymorphic markers (fraction)",
    "prediction": "GEBV",
    "relative": "Closest relative",
    "sd": "SD",
    "se": "SE",
    "true_sd": "True genetic SD",
    "coancestry": "Coancestry",
    "contribution": "Contribution",
    "crosses": "Crosses",
}
