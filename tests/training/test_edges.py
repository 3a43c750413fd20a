import numpy as np
import pytest
import torch

from stemline.forest.edge_scores import REACH, edge_scores
from stemline.training.edges import examples_of, fit_edges
from stemline.training.photos import Photos


def test_the_edge_network_learns_and_the_kernel_computes_it():
    examples = list(examples_of(2, Photos(), seed=1))
    network, misses = fit_edges(examples, steps=120, seed=0), []
    for cues, gaps, edges in examples:
        scores = edge_scores(cues[..., : gaps + 2 * REACH].astype(np.float32), network.weights())
        expected = network(torch.from_numpy(cues[None]).float(), torch.tensor([gaps]))[0, ..., :gaps]
        assert scores == pytest.approx(expected.detach().numpy(), abs=2e-3)
        misses += np.abs(scores.argmax(axis=2) - edges)[np.isfinite(edges)].tolist()
    assert np.median(misses) < 0.5
