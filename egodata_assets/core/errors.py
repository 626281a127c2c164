"""Errors that a person can act on. Each message names the thing, the cause and the next step."""

from collections.abc import Iterable
from difflib import get_close_matches


class EgodataError(Exception):
    """A failure that is shown as a message, never as a traceback."""


class UsageError(EgodataError):
    """A mistake in the command or its arguments."""


class BadDataError(EgodataError):
    """Input that cannot be used. Retrying will not help."""


class ErasedError(BadDataError):
    """An attempt to bring back data that was erased."""


class StorageError(EgodataError):
    """A failure to read or write a folder or a bucket. Retrying may help."""


class CannotStoreError(StorageError):
    """A storage failure that needs a person, such as a full disk. A batch stops at the first one."""


def nearest(word: str, known: Iterable[str], cutoff: float = 0.0) -> str | None:
    """Return the known word most like `word`, or None if no similarity reaches `cutoff`."""
    matches = get_close_matches(word.lower(), list(known), n=1, cutoff=cutoff)
    return matches[0] if matches else None


def some_of(items: Iterable[str], most: int = 5, separator: str = ", ") -> str:
    """Join the first `most` items for a message, and count the rest: "a, b and 3 more"."""
    listed = list(items)
    more = f" and {len(listed) - most} more" if len(listed) > most else ""
    return separator.join(listed[:most]) + more


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, which takes an "s" unless the number is 1."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def explain(error: BaseException) -> str:
    """Return the message to show a user for any exception."""
    if isinstance(error, EgodataError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return (
            f"{f'{error.filename}: ' if error.filename else ''}{error.strerror}. Fix that, then run the command again."
        )
    return (
        f"A fault in egodata itself ({type(error).__name__}: {error}). Set EGODATA_DEBUG=1 for the details to report."
    )
