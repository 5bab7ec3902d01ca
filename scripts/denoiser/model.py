"""The denoiser in PyTorch, for its gradients. The modules of `tairt.rendering.denoising` explain each step.

An image is (channels, batch, H, W), and a tensor of edges is (channels, directions, batch, H, W).
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import Parameter, functional

from tairt.core.types import Array
from tairt.rendering.denoising import diffusion, guides, network
from tairt.rendering.denoising.network import EDGE_DIRECTIONS, HIDDEN_COUNT, INPUT_COUNT, OUTPUT_COUNT, TAP_SPACINGS

# They center and scale the inputs for the optimizer. `export_weights` folds them into the weights.
INPUT_OFFSETS = torch.tensor([0.0] * 7 + [8, 7, 9, 0, 9, 8, 3, 0, -2, 0, 0])
INPUT_SCALES = torch.tensor([0.25] * 7 + [0.175] + [0.25] * 6 + [1, 0.75, 1, 1])


def _sum_squares(vectors: Tensor) -> Tensor:
    return (vectors * vectors).sum(0)


def _get_neighbors(image: Tensor, spacing: int) -> Tensor:
    """Return the value at the far end of each edge. It wraps around, where `_compute_edge_mask` is 0."""
    return torch.stack([image.roll((-dy * spacing, -dx * spacing), (-2, -1)) for dx, dy in EDGE_DIRECTIONS], 1)


def _sum_incoming_edges(edges: Tensor, spacing: int) -> Tensor:
    """Return each pixel's sum over the edges that end at it."""
    shifts = [(dy * spacing, dx * spacing) for dx, dy in EDGE_DIRECTIONS]
    first, *others = (edge.roll(shift, (-2, -1)) for edge, shift in zip(edges.unbind(1), shifts, strict=True))
    return sum(others, first)


def _compute_edge_mask(image: Tensor, spacing: int) -> Tensor:
    """Return (directions, 1, H, W), which is 1 for an edge that ends inside the image."""
    is_inside = functional.pad(torch.ones(1, 1, *image.shape[-2:]), (spacing,) * 4)
    return _get_neighbors(is_inside, spacing)[0, ..., spacing:-spacing, spacing:-spacing]


def _blur_image(image: Tensor) -> Tensor:
    """Apply the 3 x 3 binomial filter, with zeros outside the image."""
    image = functional.pad(image, (1, 1, 1, 1))
    image = image[..., :-2] + 2 * image[..., 1:-1] + image[..., 2:]
    return (image[..., :-2, :] + 2 * image[..., 1:-1, :] + image[..., 2:, :]) / 16


def _compute_demodulated_difference(pixel: Tensor, neighbor: Tensor, contrast: Tensor) -> Tensor:
    values = []
    modulations = []
    for signal, shading in ((pixel, 1 - contrast), (neighbor, 1 + contrast)):
        foreground, alpha, albedo, coverage = signal.split([3, 1, 3, 1])
        values.append(torch.cat([foreground, alpha - coverage]))
        capacity = (diffusion.SHADOW_CAPACITY - coverage).expand(1, *contrast.shape)
        modulations.append(torch.cat([(albedo + guides.ALBEDO_OFFSET) * shading, capacity]))
    return (values[1] * modulations[0] - values[0] * modulations[1]) / torch.maximum(*modulations)


def _describe_edges(
    signal: Tensor, variance: Tensor, difference: Tensor, demodulated: Tensor, sums: Tensor, spacing: int
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return six relative distances, the relative variance and difference in magnitude, and the ratio of variances.

    sums: of the two pixels' signals.
    """
    blurred = _blur_image(torch.cat([signal[:4], variance])) / _blur_image(torch.ones(signal.shape[-2:]))
    mean, mean_variance = blurred.split([4, 2])
    residual = (signal[:4] - mean) ** 2
    magnitude = (_sum_squares(mean[:3]) + mean_variance[0])[None]
    changing = torch.cat([mean, mean_variance, magnitude])
    mean_change, variance_change, magnitude_change = (_get_neighbors(changing, spacing) - changing[:, None]).split(
        [4, 2, 1]
    )
    summed = torch.cat([residual[:3].sum(0, keepdim=True), residual[3:], variance, mean_variance, magnitude])
    *pair_sums, magnitude_sum = (_get_neighbors(summed, spacing) + summed[:, None]).split(2)
    alpha_scale = 0.5 * torch.minimum(sums[7], sums[3].clamp(min=2 * diffusion.MIN_ALPHA_SCALE)).detach()
    inverse_magnitude = 1 / (magnitude_sum[0] + 1e-12)  # a smaller offset overflows in the gradient
    scale = alpha_scale**2 * inverse_magnitude

    def combine_channels(squares: Tensor) -> Tensor:
        foreground, alpha = squares.split([len(squares) - 1, 1])
        return scale * foreground.sum(0) + alpha[0]

    squares = (demodulated**2, difference[:4] ** 2, mean_change**2, *pair_sums[:2], variance_change.abs())
    distances = torch.stack([combine_channels(square) for square in squares])
    variance_sum = pair_sums[2][0].detach()
    min_variance = torch.minimum(mean_variance[0], _get_neighbors(mean_variance[:1], spacing)[0]).detach()
    variance_ratio = variance_sum / (min_variance + 1e-8 * variance_sum + 1e-37)
    return distances, combine_channels(pair_sums[2]), magnitude_change[0].abs() * inverse_magnitude, variance_ratio


class Denoiser(torch.nn.Module):
    """Each weight is the sum of a part that all passes share and a part for each pass, which trains faster."""

    def __init__(self) -> None:
        super().__init__()
        self.shared = torch.nn.ParameterDict(
            {
                "hidden_weights": Parameter(0.25 * torch.randn(HIDDEN_COUNT, INPUT_COUNT)),
                "context_weights": Parameter(0.2 * torch.randn(HIDDEN_COUNT, 4)),
                "output_weights": Parameter(0.1 * torch.randn(OUTPUT_COUNT, HIDDEN_COUNT)),
                "output_biases": Parameter(torch.tensor([-1.0, -3, 0, 0])),
            }
        )
        self.per_pass = torch.nn.ParameterDict(
            {name: Parameter(torch.zeros(len(TAP_SPACINGS), *array.shape)) for name, array in self.shared.items()}
        )
        # The first unit starts as a bilateral filter on the demodulated distance.
        self.shared["hidden_weights"].data[0] = 2 * torch.eye(INPUT_COUNT)[0]
        self.shared["context_weights"].data[0] = torch.eye(4)[0]
        self.shared["output_weights"].data[:2, 0] = -2

    def _compute_weights(self) -> dict[str, Tensor]:
        weights = {name: self.shared[name] + self.per_pass[name] for name in self.shared}
        weights["hidden_weights"] = weights["hidden_weights"] * INPUT_SCALES
        offsets = (weights["hidden_weights"] @ INPUT_OFFSETS)[..., None] * torch.eye(4)[0]
        weights["context_weights"] = weights["context_weights"] + offsets
        return weights

    def export_weights(self) -> dict[str, Array]:
        """Return the arrays of `weights.npz`."""
        return {name: array.detach().numpy() for name, array in self._compute_weights().items()}

    def forward(self, signal: Tensor, guide_image: Tensor, sample_counts: list[int], pixel_angles: Tensor) -> Tensor:
        """Return the filtered foreground and alpha. The images have the channels of `Signal` and of `Guides`."""
        weights = self._compute_weights()
        signal, normal, variance = signal.split([8, 3, 2])
        context = torch.from_numpy(np.stack([network.compute_context(count) for count in sample_counts], 1))
        message = torch.zeros_like(variance)
        for pass_index, spacing in enumerate(TAP_SPACINGS):
            neighbor_guides = _get_neighbors(guide_image, spacing)
            _, _, depth_sum, correlation_sum, *variance_sums = (guide_image[:6, None] + neighbor_guides[:6]).unbind()
            is_open = guide_image[0] * neighbor_guides[0] * _compute_edge_mask(signal, spacing)
            depth_change = (neighbor_guides[2] - guide_image[2]).abs()
            normal_change = _get_neighbors(normal, spacing) - normal[:, None]
            gradient_sum = guide_image[6:9, None] + neighbor_guides[6:9]
            contrast = (0.25 * (gradient_sum * normal_change).sum(0)).clamp(-0.5, 0.5)

            neighbor = _get_neighbors(signal, spacing)
            difference = neighbor - signal[:, None]
            sums = (neighbor + signal[:, None]).detach()
            demodulated = _compute_demodulated_difference(signal[:, None], neighbor, contrast)
            distances, edge_variance, magnitude_change, variance_ratio = _describe_edges(
                signal, variance, difference, demodulated, sums, spacing
            )
            albedo_change = _sum_squares(difference[4:7].detach())
            squared_albedo_sum = 0.5 * (_sum_squares(sums[4:7]) + albedo_change)
            log_variance = (edge_variance + 1e-7).log2()[None]
            guide_magnitudes = [
                _sum_squares(normal_change) + 1e-4,
                albedo_change / (squared_albedo_sum + guides.ALBEDO_OFFSET) + 1e-4,
                depth_change / (depth_sum * pixel_angles[:, None, None] * spacing + 1e-37) + 0.03,
                *(variance_sum + 1e-4 for variance_sum in variance_sums),
            ]
            inputs = [
                (torch.cat([distances, 4 * contrast[None] ** 2]) + (0.004 * edge_variance + 1e-7)).log2()
                - log_variance,
                log_variance,
                torch.stack(guide_magnitudes).log2(),
                (magnitude_change + 0.01).log2()[None],
                torch.stack([correlation_sum, sums[7]]),
                message[:, None] + _get_neighbors(message, spacing),
            ]

            hidden = (weights["hidden_weights"][pass_index] @ torch.cat(inputs).flatten(1)).view(-1, *contrast.shape)
            hidden = hidden + (context @ weights["context_weights"][pass_index].T).permute(2, 0, 1)[..., None, None]
            outputs = weights["output_weights"][pass_index] @ hidden.relu().flatten(1)
            outputs = (outputs + weights["output_biases"][pass_index][:, None]).view(-1, *contrast.shape)
            log_weights, edge_message = outputs.split(2)
            limits = edge_variance / (distances[:2] / diffusion.HALF_WEIGHT_DISTANCE + (edge_variance + 1e-10))
            limits = limits / (1 + guide_magnitudes[1] * variance_ratio / diffusion.HALF_WEIGHT_VARIANCE_RATIO)
            edge_weights = log_weights.clamp(*diffusion.LOG_WEIGHT_RANGE).exp2() * limits * is_open

            edges = torch.cat([edge_weights.sum(0, keepdim=True), edge_message * is_open / 8])
            weight_sum, message = (edges.sum(1) + _sum_incoming_edges(edges, spacing)).split([1, 2])
            edge_weights = edge_weights / (1 + torch.maximum(weight_sum[:, None], _get_neighbors(weight_sum, spacing)))
            demodulated_weight, plain_weight = edge_weights.unbind()
            flux, guide_flux = (plain_weight * difference).split(4)
            flux = torch.cat([flux + demodulated_weight * demodulated, guide_flux])
            signal = signal + flux.sum(1) - _sum_incoming_edges(flux, spacing)
            normal_flux = plain_weight.detach() * normal_change
            normal = normal + normal_flux.sum(1) - _sum_incoming_edges(normal_flux, spacing)
            tap_weight = edge_weights.sum(0, keepdim=True)
            center_weight = 1 - tap_weight.sum(1) - _sum_incoming_edges(tap_weight, spacing)
            outgoing = (tap_weight**2 * _get_neighbors(variance, spacing)).sum(1)
            incoming = _sum_incoming_edges(tap_weight**2 * variance[:, None], spacing)
            variance = center_weight**2 * variance + outgoing + incoming
        return signal[:4]
