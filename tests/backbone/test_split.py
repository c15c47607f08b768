import pytest
import timm
import torch
from digits import SMALL
from torch.nn.functional import cosine_similarity

from labelclean import LabelcleanError, hardware
from labelclean.backbone import fast, model
from labelclean.backbone.classtoken import ClassTokenTail
from labelclean.backbone.split import Whole, pack, split, unpack

CPU = torch.device("cpu")


def pixels(size):
    return torch.randint(256, (2, 3, size, size), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("blocks", [1, 2])
@pytest.mark.parametrize(
    "name", ["test_resnet", "test_convnext", "test_efficientnet", "test_vit", "test_vit3", "test_mambaout"]
)
@torch.no_grad()
def test_trunk_and_tail_make_the_whole_model_and_it_saves_with_a_head(name, blocks, tmp_path):
    backbone = model.load(name, 64, pretrained=False)
    cut, expected = split(backbone, blocks), Whole(backbone)(pixels(64))
    assert cut.tuned_blocks == blocks
    assert torch.allclose(cut.tail(cut.trunk(pixels(64))[0]), expected, atol=1e-4)
    assert cosine_similarity(fast.fastest_encoder(cut, 64, CPU)(pixels(64))[0].float(), expected).min() > 0.97

    head = torch.nn.Linear(expected.shape[1], 3)
    backbone.save(tmp_path, head, ["a", "b", "c"])
    assert len({path.stat().st_mode for path in tmp_path.iterdir()}) == 1
    loaded = timm.create_model(f"local-dir:{tmp_path}", pretrained=True).eval()
    assert torch.allclose(loaded(model.Normalise(backbone.config)(pixels(64))), head(expected), atol=1e-4)
    again = model.Backbone(loaded, 64)  # as `predict` runs it
    features = fast.Encoder(split(again, 1), CPU, "float32")(pixels(64))[0]
    assert torch.allclose(again.classify(features), head(expected), atol=1e-4)


@pytest.mark.parametrize("precision", ["float32", *fast.precisions(CPU)])
@torch.no_grad()
def test_every_precision_of_this_processor_gives_dinov2s_features(precision):
    backbone = model.load(SMALL["backbone"], 56)
    cut, expected = split(backbone, 1), Whole(backbone)(pixels(56))
    assert isinstance(cut.tail, ClassTokenTail)
    features, _, activations = fast.Encoder(cut, CPU, precision)(pixels(56))
    assert cosine_similarity(features.float(), expected).min() > (0.9999 if precision == "float32" else 0.97)
    assert cosine_similarity(cut.tail(unpack(*pack(activations), torch.float32)), expected).min() > 0.97


@pytest.mark.skipif("int8" not in fast.precisions(CPU), reason="this processor has no int8 products")
@torch.no_grad()
def test_int8_sums_do_not_overflow_when_every_weight_and_input_is_at_its_largest():
    layer = torch.nn.Linear(256, 256, bias=False)
    torch.nn.init.ones_(layer.weight)
    product = fast.Int8Linear(layer, torch.float32, hardware.int8_range(CPU))(torch.ones(4, 256))
    assert torch.allclose(product, torch.full((4, 256), 256.0), rtol=0.01)


def test_a_processor_without_fast_arithmetic_gets_float32(monkeypatch):
    monkeypatch.setattr(hardware, "_cpu_has", lambda *_: False)
    encoder = fast.fastest_encoder(split(model.load("test_vit", 32, pretrained=False), 1), 32, CPU)
    assert encoder(pixels(32))[0].dtype == torch.float32


def test_a_model_that_cannot_be_traced_runs_uncut():
    backbone = model.load("test_resnet", 32, pretrained=False)
    plain = backbone.model.forward_features
    backbone.model.forward_features = lambda x: plain(x) if x.sum() != 0 else x
    cut = split(backbone, 1)
    assert cut.tuned_blocks == 0
    assert (
        cosine_similarity(fast.fastest_encoder(cut, 32, CPU)(pixels(32))[0].float(), Whole(backbone)(pixels(32))).min()
        > 0.97
    )


def test_a_size_that_the_patches_do_not_divide_names_one_that_they_do():
    with pytest.raises(LabelcleanError, match="--image-size 98"):
        model.load(SMALL["backbone"], 100)


@pytest.mark.parametrize(("name", "size", "message"), [("convformer_s18", None, "linear"), ("inception_v3", 32, "299")])
def test_a_backbone_that_would_fail_later_is_refused_at_once(name, size, message):
    with pytest.raises(LabelcleanError, match=message):
        model.load(name, size, pretrained=False)
