"""Errors that a person can act on. Each message names the thing, the cause and the next step."""

from collections.abc import Iterable
from difflib import get_close_matches


class EgodataError(Exception):
    """The work could not be done. Shown as a message, never as a traceback."""


class UsageError(EgodataError):
    """The command itself is wrong."""


class BadDataError(EgodataError):
    """A file says something that cannot be used. Trying again will not help."""


class ErasedError(BadDataError):
    """These bytes have a tombstone."""


class StorageError(EgodataError):
    """A folder or bucket did not answer. Trying again may help."""


class CannotStoreError(StorageError):
    """Nothing more can be stored until a person acts, as on a full disk. So a batch stops at the first."""


def nearest(word: str, known: Iterable[str], cutoff: float = 0.0) -> str | None:
    matches = get_close_matches(word.lower(), list(known), n=1, cutoff=cutoff)
    return matches[0] if matches else None


def some_of(items: Iterable[str], most: int = 5, separator: str = ", ") -> str:
    """A list for a message, which stays short however many items there are."""
    listed = list(items)
    more = f" and {len(listed) - most} more" if len(listed) > most else ""
    return separator.join(listed[:most]) + more


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def explain(error: BaseException) -> str:
    if isinstance(error, EgodataError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return (
            f"{f'{error.filename}: ' if error.filename else ''}{error.strerror}. Mend that, then run the command again."
        )
    return (
        f"A fault in egodata itself ({type(error).__name__}: {error}). Set EGODATA_DEBUG=1 for the details to report."
    )
