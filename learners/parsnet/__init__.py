"""ParsNet (Pratama, Ashfahani and Hady, 2019), as published and with this project's defaults.

Start at `model`, then `loop`. Training follows `replay` and `digest`, or else `paper`.

The paper's parts are network, mixture, evolution and slash. The default adds neighbours, linear
and clusters as further heads, blend to mix them, and drift.
"""

from learners.parsnet.model import ParsNet

__all__ = ["ParsNet"]
