"""MPART: message passing over Fuzzy ART nodes (Kim et al., ICML 2021)."""

from learners.mpart.model import MPART, NodeGraph

__all__ = ["MPART", "NodeGraph"]
