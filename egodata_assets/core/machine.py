"""Tells a fault of this machine from a fault of the data, since only the second may be stored as a finding."""

import errno
import os

from egodata_assets.core.errors import StorageError

# Not EIO or ENOMEM: decoders give those for damaged files too.
_CODES = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EMFILE, errno.ENFILE)
_WITHOUT_A_CODE = {f"(os error {code})": code for code in _CODES}  # as Polars words them
_WITHOUT_A_CODE["Not enough disk space"] = errno.ENOSPC  # and Hugging Face's `datasets`


def raise_if_the_machine_failed(error: BaseException) -> None:
    """It looks at what `error` was raised from too, since readers and libraries wrap whatever they catch."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, StorageError):
            raise StorageError(str(cause)) from error
        worded = (code for words, code in _WITHOUT_A_CODE.items() if words in str(cause))
        code = cause.errno if isinstance(cause, OSError) and cause.errno else next(worded, None)
        if code in _CODES:
            raise StorageError(f"{os.strerror(code)}, on this machine. Mend that, then try again.") from error
        cause = cause.__cause__ or cause.__context__
