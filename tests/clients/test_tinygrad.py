"""tinygrad's CUDA back end, with NVRTC and with its own PTX. It reads DEV once, so each gets a process."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import numpy as np
from tinygrad import Device, Tensor, TinyJit

assert Device.DEFAULT == "CUDA"
random = np.random.default_rng(0)
weights = random.standard_normal((48, 16), dtype=np.float32)
on_device = Tensor(weights).realize()
layer = TinyJit(lambda x: (x @ on_device).relu().softmax().realize())
for _ in range(4):  # from the third call on, it replays a graph with new inputs
    inputs = random.standard_normal((32, 48), dtype=np.float32)
    powers = np.exp(np.maximum(inputs.astype(np.float64) @ weights, 0))
    expected = powers / powers.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(layer(Tensor(inputs).realize()).numpy(), expected, rtol=1e-4, atol=1e-7)
"""


@pytest.mark.parametrize("back_end", ["CUDA", "CUDA:PTX"])
def test_jitted_layer_matches_numpy(back_end: str) -> None:
    environment = os.environ | {"DEV": back_end, "CACHELEVEL": "0"}
    result = subprocess.run(
        [sys.executable, "-c", PROGRAM],
        env=environment,
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    assert "nogpu:" not in result.stderr
