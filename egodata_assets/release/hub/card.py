"""Renders a repository's card: the Hub's front matter and how to load each split, above the release's own card."""

import re
from typing import Any

import yaml

from egodata_assets.core.hub.source import RELEASE_FOLDER
from egodata_assets.release.hub.layout import loading_calls, tag_of
from egodata_assets.release.versions import Release

# The Hub refuses a card whose `license` is not one of its identifiers. Any that is not here goes in as `other`.
_HUB_LICENSES = re.compile(
    r"apache-2\.0|mit|bsd-[23]-clause|cc0-1\.0|cc-by(-sa|-nc|-nd|-nc-sa|-nc-nd)?-4\.0|odc-by|odbl|pddl|mpl-2\.0"
    r"|cdla-permissive-[12]\.0|cdla-sharing-1\.0|gpl-[23]\.0|[al]gpl-3\.0|unlicense"
)
_SPLIT_NAMES = {"val": "validation"}  # as the `datasets` library has them


def render_card(release: Release, repository: str, own_card: str) -> str:
    """Return the repository's README.md. It names a licence only if the program does."""
    contents, tag = release.record.result, tag_of(release.name.version)
    splits = [str(split) for split, episodes in contents.written["lerobot"].episodes.items() if episodes]
    folders = {split: f"{RELEASE_FOLDER}/lerobot/{split}/" * (split != "train") for split in splits}
    data_files = [
        {"split": _SPLIT_NAMES.get(s, s), "path": f"{folder}data/*/*.parquet"} for s, folder in folders.items()
    ]
    front = {
        **license_keys(contents.spec.get("license")),
        "task_categories": ["robotics"],
        "tags": ["LeRobot", "egodata"],
        "configs": [{"config_name": "default", "data_files": data_files}],
    }
    calls = "\n".join(f"{split} = {call}" for split, call in loading_calls(repository, splits).items())
    sections = [
        f"---\n{yaml.safe_dump(front, sort_keys=False)}---",
        f"# {repository}",
        f"```python\nfrom lerobot.datasets.lerobot_dataset import LeRobotDataset\n\n{calls}\n```",
        f'Those calls follow the version that was published last. Add `revision="{tag}"` to stay with this one.',
        f"The top of this repository is the train split. `{RELEASE_FOLDER}/` is the whole release, and the paths "
        f"below are inside it. `egodata release verify hf://datasets/{repository}` checks both.",
        own_card,
    ]
    return "\n\n".join(sections)


def license_keys(stated: object) -> dict[str, Any]:
    """Return the front matter for a program's `license`."""
    if not isinstance(stated, str) or not stated.strip():
        return {}
    name = re.sub(r"[^a-z0-9.]+", "-", stated.lower()).strip("-.")
    if _HUB_LICENSES.fullmatch(name):
        return {"license": name}
    link = {"license_link": stated} if re.fullmatch(r"https://\S+", stated) else {}
    return {"license": "other", "license_name": "see-card" if link or not 0 < len(name) <= 60 else name} | link
