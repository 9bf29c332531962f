"""ParsNet as published (Pratama, Ashfahani and Hady, 2019), which `ParsNet.published()` runs.

The paper's parts are `network`, `mixture` (AGMM), `evolution` and `slash`, and `model` holds one
of each. `schedule` is its algorithm for a batch, with the values in `hyperparameters`. `engine`
gathers a stream's rows into those batches.
"""
