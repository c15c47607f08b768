"""Speed checks that need no dataset: the frozen pass, large photos, and an epoch of full co-training.

python recipes/speed.py frozen
python recipes/speed.py photos
python recipes/speed.py epoch
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np
import timm
import torch
from PIL import Image
from sklearn.datasets import load_sample_images
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.data import DataLoader
from torch.utils.flop_counter import FlopCounterMode
from torchvision import transforms

import labelclean
from labelclean import hardware
from labelclean.backbone import model
from labelclean.backbone.encode import in_parallel
from labelclean.backbone.fast import Int8Linear, fastest_encoder
from labelclean.backbone.split import Whole, split
from labelclean.settings import make_settings
from labelclean.training import losses
from labelclean.training.inputs import Inputs
from labelclean.training.learner import Learner
from labelclean.training.network import Network
from labelclean.training.plan import choose_backbone, make_plan


def seconds(work: Callable[..., object], *arguments: object, **options: object) -> float:
    started = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - started


@click.group(help=__doc__)
def main() -> None:
    hardware.reuse_freed_memory()  # as a run does; the plain loop gains from it too


@main.command()
@click.option("--effort", default="standard", show_default=True)
def frozen(effort: str) -> None:
    """The arithmetic that the frozen pass gets through on a CPU, beside that of one large product."""
    cpu = torch.device("cpu")
    backbone = model.load(*choose_backbone(make_settings(effort=effort), cpu))
    cut = split(backbone, 1)
    pixels = torch.randint(256, (backbone.batch_size(cpu), 3, backbone.size, backbone.size), dtype=torch.uint8)
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:  # it cannot count fused attention
        cut.tail(cut.trunk(pixels)[0])
    layer, rows = torch.nn.Linear(4096, 4096), torch.randn(2048, 4096, dtype=hardware.fast_dtype(cpu))
    largest = hardware.int8_range(cpu)
    product = Int8Linear(layer, rows.dtype, largest) if largest else layer.to(rows.dtype)

    def rate(work: Callable[[Tensor], object], batches: list[Tensor], operations: int) -> float:
        took = min(seconds(list, in_parallel(torch.inference_mode()(work), batches)) for _ in range(3))
        return len(batches) * operations / took / 1e9

    threads = torch.get_num_threads()
    ours = rate(fastest_encoder(cut, backbone.size, cpu), [pixels] * 8 * threads, counter.get_total_flops())
    best = rate(product, [rows] * 2 * threads, 2 * rows.numel() * layer.out_features)
    print(f"The pass: {ours:.0f} billion operations a second, {ours / best:.0%} of a large product's {best:.0f}")


@main.command()
@click.option("--images", default=200, show_default=True)
@click.option("--effort", default="standard", show_default=True)
def photos(images: int, effort: str) -> None:
    """A run on 12-megapixel JPEGs, beside one on the same pictures at 224 px."""
    rng, samples = np.random.default_rng(0), load_sample_images().images
    grain = Image.effect_noise((4000, 3000), 40).convert("RGB")  # enlarged pictures alone would compress too well
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        for number in range(images):
            left, top = rng.integers(100, size=2).tolist()
            picture = Image.fromarray(samples[number % 2]).resize((4000, 3000), box=(left, top, left + 400, top + 300))
            picture = Image.blend(picture, grain, 0.1)
            for name, saved in (("large", picture), ("small", picture.resize((224, 224), reducing_gap=2))):
                (root / name / str(number % 2)).mkdir(parents=True, exist_ok=True)
                saved.save(root / name / str(number % 2) / f"{number}.jpg", quality=90)
        megabytes = sum(path.stat().st_size for path in root.glob("large/*/*")) / images / 1e6
        took = {
            name: seconds(labelclean.run, root / name, root / f"run{at}", effort=effort, cache_dir=root / f"cache{at}")
            for at, name in enumerate(("small", "small", "large"))  # the first pays for the imports
        }
    print(f"224 px: {took['small']:.1f} s; 12 megapixels, {megabytes:.1f} MB each: {took['large']:.1f} s")


@main.command()
@click.option("--images", default=512, show_default=True, help="Half of them are clean.")
@click.option("--device", "name", default="cpu", show_default=True)
def epoch(images: int, name: str) -> None:
    """One network's epoch of the cifar10 recipe, beside a float32 loop with a DataLoader and PIL transforms."""
    rng, device = np.random.default_rng(0), torch.device(name)
    pixels, labels = rng.integers(256, size=(images, 3, 32, 32), dtype=np.uint8), rng.integers(10, size=images)
    plan = make_plan(make_settings("cifar10", method="dividemix"), "all", images, 10, device)
    prior = torch.full((10,), 0.1, device=device)

    ours = [Network(Whole(model.load("preact_resnet18", 32, False)), 512, 10, None).to(device) for _ in range(2)]
    learner = Learner(ours[0], Inputs("pixels", {"pixels": pixels}, device), plan, lambda _: None)
    learner.begin([0], 20, plan.epochs)
    sets = (*np.split(np.arange(images), 2), labels, np.ones(images, np.float32), ours[1], prior)

    network, peer = (timm.create_model("preact_resnet18").to(device) for _ in range(2))
    optimizer = torch.optim.SGD(network.parameters(), 0.04, 0.9, weight_decay=5e-4)
    shift = [transforms.RandomCrop(32, 4), transforms.RandomHorizontalFlip()]
    policy = transforms.AutoAugment(transforms.AutoAugmentPolicy.CIFAR10)
    weak, strong = (transforms.Compose([*shift, *more, transforms.ToTensor()]) for more in ([], [policy]))

    def views(rows: list[int]) -> list[Tensor]:
        pictures = [Image.fromarray(pixels[row].transpose(1, 2, 0)) for row in rows]
        return [torch.stack([make(picture) for picture in pictures]) for make in (weak, weak, strong, strong)]

    def plain() -> None:
        size = plan.batch_size
        for batch in DataLoader(range(images), 2 * size, collate_fn=views):  # the first half counts as clean
            *guides, first, second = (view.to(device) for view in batch)
            with torch.no_grad():
                targets = sum(network(view).softmax(1) for view in guides) / 2
                targets[size:] = (targets[size:] + sum(peer.eval()(view[size:]).softmax(1) for view in guides) / 2) / 2
            inputs, targets = torch.cat([first, second]), losses.sharpen(targets, 0.5).repeat(2, 1)
            partners = torch.randperm(len(inputs))
            logits, targets = network(inputs.lerp(inputs[partners], 0.3)), targets.lerp(targets[partners], 0.3)
            loss = torch.nn.functional.cross_entropy(logits, targets) + losses.prior_loss(logits, prior)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            loss.item()

    for title, work in (("labelclean", lambda: learner.semi_supervised(*sets)), ("plain loop", plain)):
        print(f"{title}: {min(seconds(work) for _ in range(2)):.1f} s")


if __name__ == "__main__":
    main()
