"""MPART: message passing over Fuzzy ART nodes (Kim et al., ICML 2021)."""

from learners.mpart.engine import NodeGraph
from learners.mpart.model import MPART

__all__ = ["MPART", "NodeGraph"]
