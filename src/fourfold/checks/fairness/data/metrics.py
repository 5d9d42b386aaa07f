"""The data audit's metrics, in words."""

from fourfold.record.finding import Metric

METRICS = {
    "group_share": Metric(title="Share of rows", meaning="The group's part of the data."),
    "mean_difference": Metric(
        title="Mean difference",
        meaning="Everyone else's favorable rate, or mean amount, less the group's.",
        unit="number",
    ),
    "normalized_mean_difference": Metric(
        title="Normalized",
        meaning="The mean difference over the widest gap that the overall rate and the group's size allow.",
        unit="number",
    ),
    "uncovered_patterns": Metric(
        title="Groups with too few rows",
        meaning="How many maximal uncovered patterns the protected columns have. It is an exact count.",
        unit="number",
    ),
    "uncovered_share": Metric(
        title="Share of rows in a group with too few",
        meaning="One for each maximal uncovered pattern. The basis holds its number of rows.",
    ),
    "proxy_auc": Metric(
        title="Proxy AUC",
        meaning="How well the other columns together tell the group from everyone else; 0.5 is guessing.",
        unit="number",
    ),
    "proxy_feature_auc": Metric(
        title="Proxy AUC of one column",
        meaning="How well this column alone tells the group from everyone else; 0.5 is guessing.",
        unit="number",
    ),
    "class_share": Metric(title="Share of the class", meaning="Of the rows whose true outcome is known."),
    "incomplete_rows": Metric(title="Incomplete rows", meaning="Rows that lack a value in some column."),
    "missing_rate": Metric(title="Missing", meaning="Rows that lack a value in this column."),
    "duplicate_rows": Metric(title="Repeated rows", meaning="Rows that equal an earlier one in every column."),
    "shared_with_train": Metric(title="Also in training", meaning="Rows whose inputs equal a training row's."),
    "shared_beyond_chance": Metric(
        title="Beyond chance",
        meaning="The share of rows with a twin in training, less the share of training rows with a twin there.",
        unit="points",
    ),
    "label_predictability": Metric(
        title="Outcome told by one column",
        meaning="The balanced accuracy with which this column alone tells the true outcome.",
    ),
}
