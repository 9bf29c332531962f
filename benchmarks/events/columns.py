"""A stream's columns as a data scientist would type them for the peers, having seen the file."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler


@dataclass
class Columns:
    frame: pd.DataFrame
    numbers: list[str] = field(default_factory=list)
    categories: list[str] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    whole: list[str] = field(default_factory=list)
    """Whole numbers once more, as categories, since they may be codes."""

    def add(self, kind: list[str], values: pd.Series) -> None:
        kind.append(name := f"c{self.frame.shape[1]}")
        self.frame[name] = values

    def sparse(self, whole: bool = True, text_weight: float = 1) -> ColumnTransformer:
        """Standardised numbers, one-hot categories and TF-IDF of words and pairs of them."""
        fill = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
        numbers = make_pipeline(fill, StandardScaler(), FunctionTransformer(_tamed))
        one_hot = OneHotEncoder(handle_unknown="ignore")
        words = {"ngram_range": (1, 2), "sublinear_tf": True, "token_pattern": r"\w+|^$"}
        return ColumnTransformer(
            [
                ("numbers", numbers, self.numbers),
                ("categories", one_hot, self.categories + self.whole * whole),
                *((name, TfidfVectorizer(**words), name) for name in self.texts),
            ],
            transformer_weights=dict.fromkeys(self.texts, text_weight),
            sparse_threshold=1,
        )


def typed(cells: pd.DataFrame) -> Columns:
    columns = Columns(pd.DataFrame(index=cells.index))
    for name, text in cells.items():
        filled = text[text != ""]
        numbers = pd.to_numeric(text, errors="coerce")
        if numbers.count() == len(filled) and name == "timestamp":
            _add_time(columns, pd.to_datetime(numbers, unit="s"))
        elif numbers.count() == len(filled):
            columns.add(columns.numbers, numbers.astype(float))
            if (numbers.dropna() % 1 == 0).all() and numbers.nunique() > 2:
                columns.add(columns.whole, text)
        elif filled.str.match(r"\d{4}[-/]\d\d[-/]\d\d").all():
            _add_time(columns, pd.to_datetime(text, format="mixed", utc=True))
        elif filled.drop_duplicates().str.count(r"\S+").mean() >= 3 and filled.nunique() > 1000:
            columns.add(columns.texts, text)
        elif filled.nunique() < 0.99 * len(text):
            columns.add(columns.categories, text)
    return columns


def _add_time(columns: Columns, times: pd.Series) -> None:
    columns.add(columns.numbers, (times - times.min()).dt.total_seconds())
    for part in (times.dt.hour, times.dt.day_of_week):
        columns.add(columns.numbers, part.astype(float))
        columns.add(columns.whole, part.astype(str))


def _tamed(standardised: np.ndarray) -> np.ndarray:
    return standardised.clip(-5, 5)
