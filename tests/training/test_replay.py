import numpy as np
import pytest
import torch

from labelclean.backbone import model
from labelclean.backbone.split import Whole
from labelclean.settings import make_settings
from labelclean.training.inputs import Inputs
from labelclean.training.learner import Learner
from labelclean.training.network import Network
from labelclean.training.plan import make_plan


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_replayed_steps_train_the_same_network_as_ordinary_ones(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    rng, device, rows = np.random.default_rng(0), torch.device("cuda"), np.arange(1000)
    pixels, labels = rng.integers(256, size=(1000, 3, 32, 32), dtype=np.uint8), rng.integers(10, size=1000)
    trust, prior = rng.random(1000, np.float32), torch.full((10,), 0.1, device=device)
    plan = make_plan(make_settings("cifar10"), "all", 1000, 10, device)

    def train(replays):
        torch.manual_seed(0)
        ours, peer = (Network(Whole(model.load("preact_resnet18", 32, False)), 512, 10, None) for _ in range(2))
        learner = Learner(ours, Inputs("pixels", {"pixels": pixels}, device), plan, lambda _: None)
        assert learner.replays
        learner.replays = replays
        learner.begin([0], 0, plan.epochs)
        found = [learner.supervised(rows, labels)]
        for epoch, clean in ((11, 400), (12, 700)):  # the second has fewer unlabelled rows in a batch
            learner.begin([epoch], epoch, plan.epochs)
            found.append(learner.semi_supervised(rows[:clean], rows[clean:], labels, trust, peer.to(device), prior))
        return found, ours.state_dict()

    torch.testing.assert_close(train(True), train(False))
