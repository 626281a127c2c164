"""A link is a digest of a key and a value, such as a contributor or a session. Members that share one share a split.

It is a digest so that the stored assignments name nobody. In a table it is a 128-bit number, and in the lake it is hex.
"""

from collections.abc import Iterable
from hashlib import sha256

import polars as pl

from egodata_assets.core.records.row_tables import quoted

MEMBER = "member"  # the key of the link that stands for a capture or an episode itself
_PER_BATCH = 200_000


def links_of(keys: pl.Series | str, values: pl.Series) -> pl.Series:
    """Return the link for each key and value, which is `digest_of(key, value)[:32]`."""
    keys = pl.Series([keys]) if isinstance(keys, str) else keys
    texts = ("[" + quoted(keys) + "," + quoted(values) + "]" if len(values) else values).cast(pl.Binary)
    batches = (texts.slice(first, _PER_BATCH).to_list() for first in range(0, len(texts) or 1, _PER_BATCH))
    return pl.concat(from_hex([sha256(text).hexdigest()[:32] for text in batch]) for batch in batches)


def from_hex(links: Iterable[str]) -> pl.Series:
    """Return stored links as numbers."""
    return pl.Series("link", list(links), pl.String).str.to_integer(base=16, dtype=pl.UInt128)


def as_hex(links: pl.Series) -> list[str]:
    """Return links as they are stored."""
    return [f"{link:032x}" for link in links.to_list()]
