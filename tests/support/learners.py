"""Ways into a learner's state."""

import numpy as np
import pandas as pd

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


def saved(model, folder):
    model.save(folder / "model")
    return (folder / "model").read_bytes()


def orders(n, seed=0):
    """A frame with a column of each kind, and labels that depend on several."""
    random = np.random.RandomState(seed)  # whose draws never change
    shops, amounts, urgent = random.randint(60, size=n), random.rand(n).round(2), random.rand(n)
    words = random.choice(["please", "deliver", "parcel", "quietly", "before", "Monday"], (n, 4))
    frame = {
        "amount": amounts,
        "shop": [f"outlet-{shop}" for shop in shops],
        "note": [
            " ".join([*w, "urgent"][: 4 + (u < 0.2)]) for w, u in zip(words, urgent, strict=True)
        ],
        "placed": pd.Timestamp("2026-01-05") + pd.to_timedelta(17 * np.arange(n), "min"),
        "tags": [list(random.choice(["present", "fragile"], 1 + n % 2)) for n in range(n)],
    }
    y = np.where(urgent < 0.2, "express", np.where(shops % 2 * amounts > 0.3, "van", "post"))
    return pd.DataFrame(frame), y.tolist()
