"""Train an encoder without labels.

Rows are joined to their nearest neighbours, that graph is laid out in a few dimensions, and a
network learns to put each row, and noisy rows near it, at its place in the layout.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from learners.encoder.images import are_images, edge_histograms
from learners.encoder.layout import relax
from learners.encoder.network import Network, even_out
from learners.features.matrix import as_floats
from learners.features.spread import measure
from learners.kernels.arrays import Array, Floats

MIN_ROWS = 100
AXES = 64
WHITENING = 0.25  # 1 would give every axis the same variance
CANDIDATES = 40
NEIGHBOURS = 5
LAYOUT_EPOCHS = 200
HIDDEN = (256, 256, 256)
BATCH = 256
NOISE = 0.3

type Progress = Callable[[str, int, int], None]
"""Called with a stage's name, the steps done and their total."""


def fit_encoder(
    X: Any,
    *,
    dimensions: int = 4,
    steps: int = 6000,
    device: str = "cpu",
    random_state: int = 0,
    progress: Progress = lambda stage, done, total: None,
) -> Network:
    """Train on raw rows. Time grows with the square of their number; 15,000 are enough."""
    X = as_floats(X)
    if len(X) < MIN_ROWS:
        raise ValueError(f"an encoder needs at least {MIN_ROWS} rows, and there are {len(X)}")
    if not 1 <= dimensions <= min(AXES, X.shape[1]):
        raise ValueError(f"dimensions is {dimensions}; it must be 1 to {min(AXES, X.shape[1])}")
    try:
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(f"device {device!r} cannot be used: {error}") from None

    levels = _levels(X)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(random_state)
        rows = torch.from_numpy(even_out(X, levels)).to(device)
        likeness, _ = _project(edge_histograms(rows) if are_images(rows) else rows)
        directions = torch.nn.functional.normalize(likeness)
        rows, projection = _project(rows)
        neighbours = _neighbours(directions, progress)
        places = _lay_out(directions.cpu().numpy(), neighbours, dimensions, random_state, progress)
        layers = _regress(rows, neighbours, places, steps, progress)
    return Network(levels, [layer.cpu().numpy().copy() for layer in (projection, *layers)])


def _levels(X: Floats) -> Floats:
    columns = X.T.copy()
    for column in columns:
        if not (known := np.isfinite(column)).all():
            column[~known] = np.median(column[known]) if known.any() else 0
    low, median, spread = measure(columns)
    if not spread.any():
        raise ValueError("the rows hardly differ, so there is nothing to encode")
    return np.array([low, median, 1 / np.where(spread > 0, spread, np.inf)], np.float32)


def _project(rows: Tensor) -> tuple[Tensor, Tensor]:
    """The rows on their principal axes, with unit variance overall, and the layer that does it."""
    _, singular, axes = torch.pca_lowrank(rows, q=min(AXES + 16, *rows.shape), niter=4)
    weights = (axes / singular.clamp(min=1e-3 * singular[0]) ** WHITENING)[:, :AXES]
    weights /= ((rows - rows.mean(0)) @ weights).std()
    bias = -rows.mean(0) @ weights
    return rows @ weights + bias, torch.vstack([weights, bias])


def _neighbours(directions: Tensor, progress: Progress) -> Array:
    """Each row's nearest others by cosine, nearest first.

    A row that is near to many is marked down, since such hubs bridge separate clusters.
    """
    blocks, found = directions.split(512), []
    for done, block in enumerate(blocks, 1):
        found.append((block @ directions.T).topk(CANDIDATES + 1))
        progress("Finding neighbours", done, len(blocks))
    cosine, others = (torch.cat(parts)[:, 1:] for parts in zip(*found, strict=True))
    crowding = cosine[:, :10].mean(dim=1)
    best = (cosine - crowding[others] / 2).topk(NEIGHBOURS).indices
    return others.gather(1, best).cpu().numpy()


def _lay_out(
    directions: Floats, neighbours: Array, dimensions: int, seed: int, progress: Progress
) -> Floats:
    places = np.ascontiguousarray(3 * directions[:, :dimensions] / directions[:, 0].std())
    for epoch, draw in enumerate(np.random.default_rng(seed).integers(2**31, size=LAYOUT_EPOCHS)):
        relax(places, neighbours, 1 - epoch / LAYOUT_EPOCHS, int(draw))
        progress("Laying out", epoch + 1, LAYOUT_EPOCHS)
    places -= places.mean(axis=0)
    return np.asarray(places / places.std(), np.float32)


def _regress(
    rows: Tensor, neighbours: Array, places: Floats, steps: int, progress: Progress
) -> list[Tensor]:
    """The network's layers. The loss is a plain distance, so a doubtful row picks one cluster."""
    near, targets = (torch.from_numpy(array).to(rows.device) for array in (neighbours, places))
    sizes = (rows.shape[1], *HIDDEN, places.shape[1])
    dense = [torch.nn.Linear(*size) for size in pairwise(sizes)]
    modules = [module for layer in dense for module in (layer, torch.nn.ReLU())]
    network = torch.nn.Sequential(*modules[:-1]).to(rows.device)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=steps)
    for step in range(steps):
        chosen = torch.randint(len(rows), (BATCH,), device=rows.device)
        beside = near[chosen, torch.randint_like(chosen, NEIGHBOURS)]
        towards = torch.rand(BATCH, 1, device=rows.device) / 2
        batch = torch.lerp(rows[chosen], rows[beside], towards)
        batch += NOISE * torch.randn_like(batch)
        optimiser.zero_grad()
        (network(batch) - targets[chosen]).norm(dim=1).mean().backward()
        optimiser.step()
        schedule.step()
        progress("Training", step + 1, steps)
    return [torch.vstack([layer.weight.T, layer.bias]).detach() for layer in dense]
