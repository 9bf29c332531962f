"""A made-up stream: a marketplace's orders, of which some are returned and a few are fraud.

No column decides the class alone, and the shops that fraud goes through keep changing.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from learners import Array, Features, class_key, column_of
from pipeline.tables import Chunk

KINDS = {
    "amount": "number",
    "items": "number",
    "shop": "category",
    "payment": "category",
    "note": "text",
    "placed_at": "time",
}
LAYOUT = Features([column_of({"name": name, "kind": kind}) for name, kind in KINDS.items()])

# Each list below has an entry for each class.
CLASSES, SHARES = ["kept", "returned", "fraud"], [0.8, 0.18, 0.02]
USUAL_AMOUNT, USUAL_ITEMS = np.array([40, 70, 250]), np.array([0.5, 3, 1])
USUAL_HOUR = np.array([15, 19, 27])  # 27 is 3 at night
PAYMENTS = ["card", "wallet", "invoice", "gift card"]
PAYMENT_SHARES = np.array([[0.6, 0.3, 0.08, 0.02], [0.2, 0.1, 0.68, 0.02], [0.3, 0.05, 0.05, 0.6]])
PHRASES = np.array(
    [
        ["same as last time", "it is a present", "for the office", "leave it at the door"],
        ["not sure of the size", "trying two colours", "I may send one back", "is it a slim fit"],
        ["send to my other address", "urgent, ship today", "do not phone me", "no signature"],
    ]
)
CLOSINGS = ["thanks a lot", "ring the bell", "second floor", "no plastic please", "kind regards"]
TYPICAL = 0.85  # the share of notes and shops that are like their class
SHOPS, CROOKED_SHOPS, CROOKED_FOR = 2000, 4, 10_000  # the last in events
FIRST_DAY, EVENTS_A_DAY = np.datetime64("2025-01-06", "s"), 1000


def stream(events: int, seed: int, silence: str | None = None) -> Iterator[Chunk]:
    """A `silence` that is none of the classes is the name of the commonest."""
    names = [silence, *CLASSES[1:]] if silence and class_key(silence) not in CLASSES else CLASSES
    random = np.random.default_rng(seed)
    for start in range(0, events, CROOKED_FOR):
        serials = np.arange(start, min(start + CROOKED_FOR, events))
        y = random.choice(len(CLASSES), len(serials), p=SHARES)
        orders = LAYOUT.encode(_orders(y, serials // EVENTS_A_DAY, random))
        yield Chunk(orders.X, pa.array(names).take(y), named=orders.named)


def _orders(y: Array, days: Array, random: np.random.Generator) -> dict[str, Array]:
    def typical() -> Array:
        return random.random(len(y)) < TYPICAL

    shops = (SHOPS ** random.random(len(y))).astype(int)  # a few are large, and most are small
    shops += (y == CLASSES.index("returned")) & typical() & (shops % 2 == 0)
    crooked = random.choice(random.integers(SHOPS, size=CROOKED_SHOPS), len(y))
    shops = np.where((y == CLASSES.index("fraud")) & typical(), crooked, shops)
    payments = (random.random((len(y), 1)) > PAYMENT_SHARES.cumsum(axis=1)[y, :-1]).sum(axis=1)
    voices = np.where(typical(), y, random.choice(len(CLASSES), len(y), p=SHARES))
    phrases = PHRASES[voices, random.integers(PHRASES.shape[1], size=len(y))]
    seconds = 3600 * (24 * days + random.normal(USUAL_HOUR[y], 3) % 24)
    return {
        "amount": (USUAL_AMOUNT[y] * random.lognormal(0, 0.7, len(y))).round(2),
        "items": 1 + random.poisson(USUAL_ITEMS[y]),
        "shop": "shop" + shops.astype(str),
        "payment": np.take(PAYMENTS, payments),
        "note": phrases + ", " + random.choice(CLOSINGS, len(y)),
        "placed_at": FIRST_DAY + seconds.astype("timedelta64[s]"),
    }
