"""Train the denoiser's network on random scenes, and replace its weights in the package. It requires PyTorch."""

import argparse
import itertools
from pathlib import Path

import numpy as np
import torch
from denoiser.examples import Example, create_examples, create_layered_example, load_films
from denoiser.model import Denoiser
from numpy.random import Generator
from torch import Tensor

from tairt.rendering.denoising.guides import Guides, Signal
from tairt.rendering.denoising.network import WEIGHTS_PATH

BATCH_SIZE = 4
CROP_SIZE = 48
LEARNING_RATE = 0.012
SAMPLE_COUNT_WEIGHTS = {1: 5, 2: 4, 3: 4, 5: 5, 8: 8, 16: 30, 64: 14}  # how often each example is drawn
MEDIAN_RANGE = (0.08, 0.3)  # of an image after its random exposure
REPORT_INTERVAL = 100  # in steps


def _sample_crop(rng: Generator, example: Example) -> Tensor:
    """Return a random window of `example.images`, randomly transposed and mirrored."""
    y, x = rng.integers(np.subtract(example.images.shape[1:], CROP_SIZE - 1))
    crop = torch.from_numpy(example.images[:, y : y + CROP_SIZE, x : x + CROP_SIZE])
    crop = crop.mT if rng.random() < 0.5 else crop
    return crop.flip([axis for axis in (1, 2) if rng.random() < 0.5])


def _encode_gamma(color: Tensor) -> Tensor:
    return (color.clamp(0, 1) + 1e-4) ** (1 / 2.2)


def _compute_loss(rng: Generator, model: Denoiser, batch: list[Example]) -> Tensor:
    """Return the negative mean PSNR, in dB, of a crop of each example."""
    images = torch.stack([_sample_crop(rng, example) for example in batch], 1)
    signal, guides, color, background, reference = images.split([Signal.word_count, Guides.word_count, 3, 3, 3])
    pixel_angles = torch.tensor([example.pixel_angle for example in batch])
    change = model(signal, guides, [example.sample_count for example in batch], pixel_angles) - signal[:4]
    denoised = color + change[:3] - change[3] * background
    exposures = [example.exposure * rng.uniform(*MEDIAN_RANGE) if example.exposure else 1.0 for example in batch]
    exposure = torch.tensor(exposures)[:, None, None]
    errors = _encode_gamma(exposure * denoised) - _encode_gamma(exposure * reference)
    return 10 * ((errors**2).mean((0, 2, 3)) + 5e-6).log10().mean()


def train_model(model: Denoiser, examples: list[Example], step_count: int) -> None:
    """Optimize `model` with Adam, whose learning rate rises briefly and later falls linearly."""
    rng = np.random.default_rng(0)
    weights = np.array([SAMPLE_COUNT_WEIGHTS[example.sample_count] for example in examples])
    optimizer = torch.optim.Adam(model.parameters(), betas=(0.9, 0.98))
    losses = []
    for step in range(1, step_count + 1):
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * min(step / 20, 1, 1.2 * (1 - step / step_count) + 0.01)
        batch = [examples[index] for index in rng.choice(len(examples), BATCH_SIZE, p=weights / weights.sum())]
        loss = _compute_loss(rng, model, batch)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 2, error_if_nonfinite=True)
        optimizer.step()
        losses.append(loss.item())
        if step % REPORT_INTERVAL == 0:
            print(f"step {step}: {-np.mean(losses[-REPORT_INTERVAL:]):.2f} dB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache_directory", type=Path, help="stores the rendered films between runs")
    parser.add_argument("--scenes", type=int, default=125, help="the number of random scenes")
    parser.add_argument("--steps", type=int, default=3000, help="the number of optimizer steps")
    arguments = parser.parse_args()
    arguments.cache_directory.mkdir(parents=True, exist_ok=True)
    scenes = [load_films(seed, arguments.cache_directory) for seed in range(arguments.scenes)]
    examples = [example for films in scenes for example in create_examples(films)]
    rng = np.random.default_rng(0)
    examples += [create_layered_example(rng, front, back) for front, back in itertools.pairwise(scenes)]
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    model = Denoiser()
    train_model(model, examples, arguments.steps)
    np.savez(WEIGHTS_PATH, allow_pickle=False, **model.export_weights())


if __name__ == "__main__":
    main()
