import pytest
import torch

from labelclean.settings import Settings
from labelclean.training.plan import BASE, SMALL, choose_backbone


@pytest.mark.parametrize(
    ("instructions", "given", "expected"),
    [
        (["avx2", "avx512_vnni", "avx512_bf16"], {}, (BASE, None)),
        (["avx2"], {}, (BASE, 168)),
        ([], {}, (SMALL, None)),
        (["avx2"], {"image_size": 280}, (BASE, 280)),
        (["avx2"], {"effort": "quick"}, (SMALL, None)),
        (["avx2"], {"effort": "thorough"}, (SMALL, None)),
        (["avx2"], {"backbone": "resnet50"}, ("resnet50", None)),
    ],
)
def test_the_default_backbone_follows_the_processor(instructions, given, expected, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(instructions, True))
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    assert choose_backbone(Settings(**given), torch.device("cpu")) == expected


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, ("loss", False)),
        ({"selection": {"streams": "both"}}, ("both", False)),
        ({"selection": {"steadiness": True}}, ("loss", True)),
        ({"pretrained": False}, ("both", True)),
        ({"method": "tssd"}, ("both", True)),
        ({"method": "adaptive"}, ("both", True)),
    ],
)
def test_only_the_default_goes_without_the_feature_stream_and_steadiness(given, expected):
    selection = Settings(**given).selection
    assert (selection.streams, selection.steadiness) == expected
