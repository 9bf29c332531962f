"""Ways into a learner's state."""

import numpy as np

from learners.storage import files


def in_python(part):
    """Lets an uncompiled kernel reach the fields of records by name."""
    if isinstance(part, tuple):
        return part._make(map(in_python, part))
    return part.view(np.recarray) if isinstance(part, np.ndarray) and part.dtype.names else part


def rewrite(active, change):
    """A well-formed checkpoint, after `change(meta, arrays)` on its model."""
    _, meta, arrays = files.unpack(active.to_bytes())
    change(meta["model"], arrays)
    return files.pack(meta, arrays)
