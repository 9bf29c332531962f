"""scikit-learn's protocol for settings and copies, without importing it."""

from dataclasses import dataclass, fields
from threading import RLock
from typing import Any, Self


@dataclass(kw_only=True, eq=False)
class Estimator:
    """A subclass's fields are its settings. Threads take turns at it, by its lock."""

    def __post_init__(self) -> None:
        self._lock: RLock = getattr(self, "_lock", None) or RLock()

    def __getstate__(self) -> dict[str, Any]:
        """A copy gets a lock of its own."""
        return self.__dict__ | {"_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = state | {"_lock": RLock()}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **settings: Any) -> Self:
        """Change settings, and forget what was learned under the old ones."""
        if unknown := settings.keys() - self.get_params().keys():
            raise ValueError(f"{type(self).__name__} has no setting {min(unknown)!r}")
        fresh = type(self)(**self.get_params() | settings)
        with self._lock:
            self.__dict__ = fresh.__dict__ | {"_lock": self._lock}
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        return Tags(
            estimator_type="classifier",
            target_tags=TargetTags(required=False),
            classifier_tags=ClassifierTags(),
            input_tags=InputTags(allow_nan=True),
        )
