"""A pretrained text model, which gives each text a direction."""

import hashlib
import os
from functools import lru_cache
from pathlib import Path

import numpy as np

TOKENIZER = "tokenizer.json"
WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
MAX_TOKENS = 128
MAX_CHARACTERS = 16 * MAX_TOKENS  # so that a long text is not tokenised whole
CACHED = 4096


class TextModel:
    """An ONNX encoder with its tokenizer. Call it with a text, for one signed byte a dimension."""

    def __init__(self, weights: Path, tokenizer: Path) -> None:
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        digest = hashlib.sha256()
        for path in (weights, tokenizer):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        self.identity = digest.hexdigest()[:16]
        rules = Tokenizer.from_file(tokenizer)
        rules.padding, rules.truncation = None, Truncation(max_length=MAX_TOKENS)
        self._tokenizer = rules.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4  # whatever goes wrong is also raised
        self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
        self._inputs = [given.name for given in self._session.get_inputs()]
        self._cached = lru_cache(CACHED)(self._embed)
        self.width = len(self("a text"))

    def __call__(self, text: str) -> bytes:
        return self._cached(text.strip()[:MAX_CHARACTERS])

    def forget(self) -> None:
        """Drops the recent texts, which are kept so that a repeat is not embedded again."""
        self._cached.cache_clear()

    def _embed(self, text: str) -> bytes:
        """One text at a time: a quantised model scales by its whole batch."""
        valid = text.encode(errors="replace").decode()
        ids = np.array([self._tokenizer.encode(valid).ids], np.int64)
        given = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        states = self._session.run(None, {name: given[name] for name in self._inputs})[0]
        mean = states.reshape(-1, states.shape[-1]).mean(axis=0)
        return bytes(np.round(mean * (127 / (np.abs(mean).max() or 1))).astype(np.int8))


def open_text_model(name: str | os.PathLike[str]) -> TextModel:
    """From a folder, or else from Hugging Face's hub or its cache. All callers share one copy."""
    try:
        files = _in_folder(Path(name)) if _is_folder(name) else _from_hub(str(name))
        return _open(*files, *(file.stat().st_mtime_ns for file in files))
    except ImportError as error:
        raise ValueError(
            f"a text model needs {error.name}: install weakstream[text], on Python 3.14"
        ) from None
    except Exception as error:  # the three libraries share no narrower class
        cause = str(error).strip().partition("\n")[0]
        raise ValueError(f"text model {os.fspath(name)!r}: {cause:.300}") from error


@lru_cache(maxsize=2)
def _open(weights: Path, tokenizer: Path, *_version: int) -> TextModel:
    return TextModel(weights, tokenizer)


def _is_folder(name: str | os.PathLike[str]) -> bool:
    return not isinstance(name, str) or name.startswith(("/", ".", "~")) or Path(name).exists()


def _in_folder(folder: Path) -> tuple[Path, Path]:
    folder = folder.expanduser().absolute()
    if not folder.is_dir():
        raise ValueError("no such folder")
    weights = [folder / name for name in WEIGHTS if (folder / name).is_file()]
    if not weights or not (folder / TOKENIZER).is_file():
        raise ValueError(f"it needs {TOKENIZER}, and one of {', '.join(WEIGHTS)}")
    return weights[0], folder / TOKENIZER


def _from_hub(name: str) -> tuple[Path, Path]:
    """What is cached is never updated, since a model refuses other weights than its own."""
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    def fetch(file: str) -> Path:
        cached = try_to_load_from_cache(name, file)
        return Path(cached if isinstance(cached, str) else hf_hub_download(name, file))

    tokenizer = fetch(TOKENIZER)
    for file in sorted(WEIGHTS, key=lambda file: not (tokenizer.parent / file).is_file()):
        try:
            return fetch(file), tokenizer
        except errors.RemoteEntryNotFoundError:
            continue
    raise ValueError(f"it has none of {', '.join(WEIGHTS)}")
