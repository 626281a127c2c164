"""The lake as a Dagster resource."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dagster as dg

from egodata_assets.core.errors import EgodataError, StorageError
from egodata_assets.core.lake import Lake, open_lake
from egodata_assets.core.machine import writing_to
from egodata_assets.defs.masking import MaskedError


class LakeResource(dg.ConfigurableResource):  # type: ignore[type-arg]
    """The folder or S3 prefix that EGODATA_LAKE names. Credentials come from the standard AWS_* variables."""

    s3_max_attempts: int = 4

    @contextmanager
    def open(self) -> Iterator[Lake]:
        """Open the lake."""
        with open_lake(s3_client=self._s3_client) as lake:
            yield lake

    @contextmanager
    def open_in_run(self) -> Iterator[Lake]:
        """Open the lake for an op. An error that a person can fix fails the run with its masked message.

        Only a storage error is retried.
        """
        lake = None
        try:
            with self.open() as lake, writing_to():
                yield lake
        except EgodataError as error:
            masked = MaskedError(error, lake)
            is_passing = isinstance(error, StorageError)
            outcome = (
                dg.RetryRequested(max_retries=2, seconds_to_wait=2)
                if is_passing
                else dg.Failure(str(masked), allow_retries=False)
            )
            try:
                raise outcome from masked
            finally:
                outcome.__context__ = None  # or Dagster would store the error as it was

    def _s3_client(self) -> Any:
        from dagster_aws.s3 import S3Resource

        return S3Resource(max_attempts=self.s3_max_attempts).get_client()
