import timm
import torch
from timm.models._hub import save_for_hf

import labelclean.backbone.preact  # noqa: F401


def test_it_is_the_cifar_network():
    with torch.device("meta"):
        model = timm.create_model("preact_resnet18")
    assert sum(weight.numel() for weight in model.parameters()) == 11_172_170
    assert timm.data.resolve_model_data_config(model)["input_size"] == (3, 32, 32)


def test_the_narrow_one_has_a_quarter_of_the_channels():
    with torch.device("meta"):
        assert timm.create_model("preact_resnet18_narrow").num_features == 128


def test_it_follows_timms_interface_and_loads_back(tmp_path):
    model = timm.create_model("preact_resnet18", width=8, num_classes=0)
    model.reset_classifier(3)
    images = torch.randn(2, 3, 32, 32)
    features = model.eval().forward_features(images)
    assert features.shape == (2, model.num_features, 4, 4)
    assert torch.equal(model.get_classifier()(model.forward_head(features, pre_logits=True)), model(images))
    save_for_hf(model, tmp_path, model_args={"width": 8}, safe_serialization=True)
    assert torch.equal(timm.create_model(f"local-dir:{tmp_path}", pretrained=True).eval()(images), model(images))
