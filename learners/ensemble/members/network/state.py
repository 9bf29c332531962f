"""What the network holds as a member."""

from typing import NamedTuple

from learners.kernels.arrays import Array
from learners.parsnet.buffer import Buffer
from learners.parsnet.model import Model


class State(NamedTuple):
    model: Model
    buffer: Buffer
    """The latest rows before an update."""
    backlog: Array
    """The labels that it has yet to see, and its credit of stored rows to replay."""
    hyperparameters: Array
    scratch: Array
    """How many times too often replay would draw each class."""
