"""ParsNet (Pratama, Ashfahani and Hady, 2019), as published and with this project's defaults."""

from learners.parsnet.model import ParsNet

__all__ = ["ParsNet"]
