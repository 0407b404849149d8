"""A cuTile kernel on NumPy arrays: nogpu run python tile_softmax.py"""

import cuda.tile as ct
import nogpu
import numpy as np


@ct.kernel
def softmax(source: ct.Array, result: ct.Array, width: ct.Constant[int]) -> None:
    row = ct.load(source, (ct.bid(0), 0), (1, width), padding_mode=ct.PaddingMode.NEG_INF)
    powers = ct.exp(row - ct.max(row))
    ct.store(result, (ct.bid(0), 0), powers / ct.sum(powers))


scores = np.log(np.array([[1, 1, 2], [1, 3, 6]], np.float32))
result = nogpu.empty(scores.shape)
ct.launch(0, (len(scores),), softmax, (nogpu.to_device(scores), result, 4))
for probabilities in result.to_numpy():
    print(*(f"{value:.2f}" for value in probabilities))
