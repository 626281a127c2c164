"""Listing a large folder in several ranges at once."""

import hashlib
from bisect import bisect_right

import pytest

from egodata_assets.core.lake import open_lake, ranges, s3

NAMES = {
    "hashes": [hashlib.sha256(b"%d" % number).hexdigest() for number in range(30_000)],
    "numbers": [f"kitchen-{number:07d}/000001.json" for number in range(30_000)],
    "people": [
        f"{name}/2026-{day}/take-{take}.mp4"
        for name in ("Ana", "bo", "élan")
        for day in range(100)
        for take in range(100)
    ],
}


@pytest.mark.parametrize("kind", NAMES)
def test_every_name_is_listed_in_a_fraction_of_the_rounds(kind, monkeypatch):
    names, listed, rounds = sorted(NAMES[kind]), [], []
    split = ranges._split
    monkeypatch.setattr(ranges, "_split", lambda *given: rounds.append(split(*given)))

    def fetch(start):
        first = start.token or (bisect_right(names, start.after) if start.after else 0)
        end = first + (1 if start.after else 100)
        listed.extend(page := names[first:end])
        return {name: name for name in page}, end if end < len(names) else None

    assert sorted(ranges.list_in_ranges(fetch)) == names
    assert len(rounds) < 300 / 4
    assert len(listed) < 1.5 * len(names)


def test_a_server_gives_the_same_keys_and_folders_in_ranges(bucket, home, monkeypatch):
    folders = [f"{stem}{number}{end}" for stem in ("a", "é +") for number in range(12) for end in ("", "-2", ".b")]
    keys = [f"many/{folder}/{file}" for folder in folders for file in ("0", "x/1")]
    with open_lake(bucket.url("lake")) as lake:
        lake.map(lambda key: lake.store.create(key, b"x", home), keys)
        monkeypatch.setattr(s3, "_MAX_KEYS", 4)

        assert [entry[:2] for entry in lake.store.list("many")] == [(key, 1) for key in sorted(keys)]
        assert lake.store.folders("many") == sorted(folders)
        assert lake.store.list("many")[0].version == lake.store.entry(min(keys)).version
