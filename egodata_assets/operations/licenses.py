"""Keeps `--allow all` from giving rights that a dataset's licence does not, and says so when a person gives one."""

from collections.abc import Collection, Mapping

from egodata_assets.capture.ingest.amend import Overrides
from egodata_assets.capture.ingest.datasets import COMMIT, DATASET, LICENSE
from egodata_assets.capture.ingest.licenses import Limit, limit_of
from egodata_assets.core.lake import Lake
from egodata_assets.core.records.rights import Right, parse_rights
from egodata_assets.operations.dataset_names import Upload, dataset_of
from egodata_assets.operations.processing import Reporter
from egodata_assets.pipeline import selection


def granted_by(overrides: Overrides) -> set[Right]:
    """Return the rights that overrides give, one by one or as the manifest's list."""
    return {*parse_rights(overrides.values.get("rights") or ()), *overrides.rights} - overrides.refused


def beyond_licenses(lake: Lake, granted: Mapping[str, Collection[Right]]) -> list[str]:
    """Return a warning for each dataset whose licence does not give a right that one of its captures was granted."""
    every = selection.plain_keys_by_capture(lake) if any(granted.values()) else {}
    warnings = (
        _on_their_word(keys[DATASET], limit_of(keys.get(LICENSE), is_from_hub=COMMIT in keys), rights)
        for capture, rights in granted.items()
        if DATASET in (keys := every.get(capture, {}))
    )
    return list(dict.fromkeys(filter(None, warnings)))


def _on_their_word(dataset: str, limit: Limit, granted: Collection[Right]) -> str | None:
    named = ", ".join(right for right in Right if right in limit.rights and right in granted)
    return f"{dataset}: {limit.why}. It gets {named} on your word alone." if named else None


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
        limited = overrides.withholding(limit.rights)
        if warning := _on_their_word(dataset, limit, granted_by(limited)):
            self._say(warning)
        return limited

    def _say(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._reporter.warn(text)
