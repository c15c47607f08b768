"""Two-Stream Sample Distillation (Bai et al., arXiv 2404.10499)."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from labelclean.selection import measures
from labelclean.selection.meta import meta_score
from labelclean.selection.mixture import low_odds
from labelclean.selection.options import Options, Rule
from labelclean.selection.ranking import division, lowest_share
from labelclean.selection.view import Division, View


def divide(view: View, options: Options) -> Division:
    return division(view, *distil(view, options, stream_odds(view, options), by_class=False))


def stream_odds(
    view: View, options: Options, noise: NDArray | None = None, centre_weights: NDArray | None = None
) -> dict[str, NDArray]:
    """The log odds of being clean in each chosen stream, from one mixture per class (Eq. 4)."""
    doubts = {}
    if options.streams != "feature":
        doubts["loss"] = (measures.divergence if options.streams == "divergence" else measures.loss)(view.given_prob)
    if options.streams in ("both", "feature"):
        doubts["feature"] = -measures.centre_similarity(view, centre_weights)
    return {name: low_odds(doubt, view.labels, noise) for name, doubt in doubts.items()}


def distil(
    view: View, options: Options, odds: dict[str, NDArray], by_class: bool
) -> tuple[NDArray, NDArray, dict[str, NDArray]]:
    """The clean set, its weights and the scores behind them. Thresholds are each class's own if `by_class`."""
    groups = view.labels if by_class else np.zeros_like(view.labels)
    rate = view.class_noise[view.labels] if by_class else view.noise_rate

    def passes(rule: Rule, probability: NDArray, order: NDArray) -> NDArray:
        if rule == "percentile":  # taken on `order`, since probabilities near 0 and 1 round to ties
            return ~lowest_share(order, groups, rate)
        return probability >= (rate if rule == "rate" else 0.5)

    scores = {name: expit(stream) for name, stream in odds.items()}
    verdicts = [passes(options.certain_threshold, scores[name], odds[name]) for name in odds]
    if len(odds) == 1:
        return verdicts[0], next(iter(scores.values())), scores

    # Parallel sample division (Eq. 5 to 8), then meta sample purification (Eq. 9 to 15).
    positive, certain = verdicts[0] & verdicts[1], verdicts[0] == verdicts[1]
    combine = options.combine if positive.any() and (certain & ~positive).any() else "mean"
    if combine == "meta":
        combined = meta_score(np.column_stack([scores["loss"], scores["feature"]]), certain, positive, view.seed)
    else:
        combined = options.loss_share * scores["loss"] + (1 - options.loss_share) * scores["feature"]
    clean = np.where(certain, positive, passes(options.purify_threshold, combined, combined))
    return clean, combined, scores | {combine: combined}
