"""The manifest's columns and words."""

VERDICT_COLUMNS = (
    "id",
    "split",
    "given_label",
    "refined_label",
    "decision",
    "clean_prob",
    "confidence",
    "predicted_label",
    "reason",
    "duplicate_of",
)
COLUMNS = (*VERDICT_COLUMNS, "reviewed")
STAMP = "stamp"  # bookkeeping that only the file has, after COLUMNS

DECISIONS = ("keep", "relabel", "drop")

REASONS = {
    "clean": "The label is probably right.",
    "mislabelled": "The label is probably wrong, and another class is convincing.",
    "ambiguous": "The label is probably wrong, and no other class is convincing.",
    "foreign": "The image belongs to none of the classes.",
    "duplicate": "The image is an exact copy of another.",
    "leak": "A training image that is also in a validation or test split.",
    "unreadable": "The file is missing, damaged or not an image.",
    "too_large": "The image has more pixels than the limit.",
    "rare_class": "The class has too few images to judge its labels.",
    "unjudged": "The evidence is too weak to judge this label.",
    "held_out": "A doubted label in a validation or test split, left as it is.",
    "unlabelled": "The image has no label, and stays without one.",
    "predicted": "The image had no label, and was given the predicted one on request.",
}
