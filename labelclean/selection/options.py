"""The settings of sample selection. They are the ablations of the TSSD and adaptive-selection papers."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

# Where a score is cut: at 0.5, at the noise rate, or at the percentile that the noise rate names.
Rule = Literal["half", "rate", "percentile"]
Unsteadiness = Literal["rms", "std"]


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    # Read by tssd and fused.
    streams: Literal["both", "loss", "divergence", "feature"] = "both"
    combine: Literal["meta", "mean"] = "meta"  # the meta-classifier, or a weighted mean of the two streams
    loss_share: float = Field(default=0.5, ge=0, le=1)  # the loss stream's weight in that mean
    certain_threshold: Rule = "percentile"  # t1 = t2, on each stream
    purify_threshold: Rule = "rate"  # t3 = t4, on the combined score of the uncertain rows

    # Read by adaptive and fused.
    steadiness: bool = True
    unsteadiness: Unsteadiness = "rms"  # of the divergence over recent epochs
    knn: bool = True
    knn_scale: float = Field(default=0.25, gt=0, allow_inf_nan=False)  # k = knn_scale * sqrt(clean rows)
