"""What a user is told when a backbone's weights cannot be had."""

import pytest
from hub_standin import Refusal, standin
from huggingface_hub import constants

from labelclean import LabelcleanError
from labelclean.backbone import model


def gate():
    raise Refusal(403, "Access to this model is restricted", "GatedRepo")


@pytest.mark.parametrize("name", ["resnet10t.c3_in1k", "hf-hub:me/net"])
@pytest.mark.parametrize(
    ("fault", "message"), [(gate, "is gated. Accept its terms"), (None, "has no model"), ("drop", "Check the network")]
)
def test_the_message_names_the_cause(name, fault, message, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "models"))
    monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", lambda _: None)  # between the client's retries
    with standin(tmp_path) as hub, pytest.raises(LabelcleanError, match=message):
        hub.faults["resolve"] = fault
        model.load(name, None)
