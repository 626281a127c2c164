"""Keeps `--allow all` from giving rights that a dataset's licence does not, and says what it left out."""

from collections.abc import Collection, Mapping

from egodata_assets.capture.ingest.amend import Overrides
from egodata_assets.capture.ingest.datasets import COMMIT, DATASET, LICENSE
from egodata_assets.capture.ingest.licenses import limit_of
from egodata_assets.core.records.rights import Right
from egodata_assets.operations.dataset_names import Upload, dataset_of
from egodata_assets.operations.processing import Reporter


class LicenseGuard:
    """The check of one command's rights against its datasets' licences. It reports each finding once."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter, self._said = reporter, set[str]()

    def for_upload(self, upload: Upload) -> Upload:
        """Return an upload without the rights that its licence withholds. A person may state a missing licence."""
        arrival, overrides = upload
        stated = arrival.license or str(overrides.values.get(LICENSE) or "")
        name = dataset_of(upload) or (arrival.repository.name if arrival.repository else arrival.source)
        return arrival, self._limited(name, stated, bool(arrival.repository), overrides)

    def for_capture(self, keys: Mapping[str, str], overrides: Overrides) -> Overrides:
        """Do the same for a capture in the lake, given its plain keys."""
        return self._limited(keys[DATASET], keys.get(LICENSE), COMMIT in keys, overrides)

    def on_new_terms(self, keys: Mapping[str, str], now: str, had: Collection[Right]) -> None:
        """Say so if a capture with these keys and rights arrives again under a licence that forbids more."""
        before = limit_of(keys.get(LICENSE), is_from_hub=COMMIT in keys)
        limit = limit_of(now, is_from_hub=COMMIT in keys)
        if rights := ",".join(right for right in had if right in limit.rights - before.rights):
            self._say(
                f"{keys[DATASET]} has changed its terms: {limit.why}. Its captures were given {rights} before, and "
                f"keep that until you run `egodata rights withdraw --capture CAPTURE {rights}`."
            )

    def _limited(self, dataset: str, stated: str | None, is_from_hub: bool, overrides: Overrides) -> Overrides:
        limit = limit_of(stated, is_from_hub=is_from_hub)
        given = [right for right in Right if right in limit.rights and overrides.rights.get(right)]
        if withheld := [right for right in given if right in overrides.unnamed]:
            blocks = " Without `deliver`, the built-in programs release none of it." * (Right.DELIVER in withheld)
            self._say(
                f"{dataset}: {limit.why}, so `--allow all` does not give {', '.join(withheld)}.{blocks} If you have "
                f"the owner's permission, name each right that it covers, as in `--allow all,{withheld[-1]}`."
            )
        if named := [right for right in given if right not in overrides.unnamed]:
            self._say(f"{dataset}: {limit.why}. It gets {', '.join(named)} on your word alone.")
        return overrides.withholding(limit.rights)

    def _say(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._reporter.warn(text)
