"""Compares a query with tasks and labels by their words."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

_FILLERS = frozenset(re.findall(r"\w+", "a an and are at for his her is it its of someone the their then to with"))


def stems_of(text: str) -> list[str]:
    """Return a text's distinct words, without case, English endings, or fillers such as `the`."""
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold())
    return list(dict.fromkeys(_stem(word) for word in words if word not in _FILLERS))


def indexed(text: str) -> str:
    """Return a text in the form that `shares_found` reads."""
    return f" {' '.join(stems_of(text))} "


def shares_found(stems: Sequence[str], texts: pl.Series) -> NDArray[np.float32]:
    """Return the share of a query's stems that each indexed text has."""
    found = np.zeros(len(texts), np.float32)
    for stem in stems:
        is_unspaced = unicodedata.east_asian_width(stem[0]) == "W"  # as Chinese and Japanese are written
        found += texts.str.contains(stem if is_unspaced else f" {stem} ", literal=True).to_numpy()
    return found / np.float32(max(len(stems), 1))


def _stem(word: str) -> str:
    """Give `wipe`, `wipes`, `wiped` and `wiping` one stem, which need not be a word."""
    if not (word.isascii() and word.isalpha()):
        return word
    word = re.sub(r"(?<=\w\w)ie[sd]$", "y", word)
    word = re.sub(r"(?<=\w\w[^s])s$", "", word)
    if (bare := re.sub(r"(?<=\w{3})(ing|ed)$", "", word)) != word and re.search("[aeiouy]", bare):
        word = re.sub(r"(?<=\w\w)([bdgmnprt])\1$", r"\1", bare)
    return re.sub(r"(?<=\w{3})e$", "", word)
