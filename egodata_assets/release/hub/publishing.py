"""Publishes an approved release to a dataset repository, in one commit, and verifies it there."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from egodata_assets.core.errors import EgodataError, UsageError, some_of
from egodata_assets.core.hub.address import HubAddress
from egodata_assets.core.hub.client import NoRepositoryError, Repository, asking, list_files, look_up
from egodata_assets.core.lake import Lake
from egodata_assets.core.programs import Programs
from egodata_assets.core.records.base import now
from egodata_assets.core.records.release_decisions import Delivery
from egodata_assets.release import changes, publishing, versions
from egodata_assets.release.folder import Verification
from egodata_assets.release.hub import layout, upload
from egodata_assets.release.hub.card import render_card
from egodata_assets.release.hub.layout import ATTRIBUTES, CARD, LEROBOT_TAG, tag_of
from egodata_assets.release.hub.upload import Contents
from egodata_assets.release.versions import ReleaseName

type Deliveries = Mapping[ReleaseName, Delivery]  # the last one of each version to a repository


@dataclass(frozen=True)
class HubCopy:
    """A version on the Hub."""

    to: str
    commit: str
    verification: Verification
    loading: dict[str, str]  # the Python that loads each split
    remarks: tuple[str, ...]


def publish(
    lake: Lake, programs: Programs, name: ReleaseName, address: HubAddress, by: str, *, is_public: bool
) -> HubCopy:
    """Upload a version, read it back, tag it, and record the delivery. Calling it again finishes an interrupted one.

    A new repository is private unless `is_public`. One that exists must be empty, or hold this program's releases.
    """
    if address.revision or address.path:
        whole = HubAddress(address.repository)
        raise UsageError(f"{address}: a release takes a whole repository, and gets a tag of its own. Name {whole}")
    delivery = Delivery(to=str(address), is_public=is_public, is_verified=False, by=by, at=now())
    release = publishing.publishable(lake, programs, name, delivery)
    approved, export = publishing.check_intact(lake, release), release.record.result.written.get("lerobot")
    if not export or not any(split == "train" and count for split, count in export.episodes.items()):
        raise EgodataError(f"{name} has no LeRobot train split, which is what the Hub serves. Build one that has.")
    repository = _existing(address)
    address = HubAddress(repository.name) if repository else address
    delivery = delivery.model_copy(update={"to": str(address)})
    own_card = (lake.store.read(f"{release.record.folder}/{CARD}") or b"").decode()
    contents = Contents.of(lake, release, render_card(release, address.repository, own_card))
    tags, titles = (_tags(address), _titles(address)) if repository else ({}, [])
    earlier = {  # a repository of this name may have been deleted since
        other: copy
        for other, copy in _deliveries_to(lake, address).items()
        if upload.title_of(other) in titles or tag_of(other.version) in tags
    }
    if repository and not repository.is_private:
        _check_public(lake, delivery, earlier)
    elif is_public:
        _check_history(lake, programs, delivery, earlier, address if repository else None)
    commit, is_shown = _plan(lake, repository, name, contents, earlier, tags) if repository else (None, True)

    known = earlier.get(name)
    is_recorded = known and known.is_verified and (known.commit, known.is_public) == (commit, is_public)
    repository = repository or _create(address)
    if not is_recorded:  # first, so that a recall knows of a copy that was never finished
        lake.append(name.deliveries, delivery)
    if not commit:
        commit = upload.commit(repository, contents, name)
    verification = layout.verify(replace(address, revision=commit), lake.scratch)
    if differences := verification.differences_from(approved):
        problems = some_of(differences, 20, "\n  ")
        raise EgodataError(f"{address} failed verification. Publish to a new repository.\n  {problems}")
    for tag in (tag_of(name.version), *[LEROBOT_TAG] * is_shown):
        _point_tag(address, tag, commit, tags)
    if is_public and look_up(address).is_private:
        # Again, since an upload may take hours and what was once public cannot be taken back.
        _check_history(lake, programs, delivery, {**earlier, name: delivery}, address)
        _make_public(lake, address, by, {n: d for n, d in earlier.items() if n != name})
    if not is_recorded:
        lake.append(name.deliveries, delivery.model_copy(update={"is_verified": True, "commit": commit, "at": now()}))
    splits = [str(split) for split, count in export.episodes.items() if count]
    loading = layout.loading_calls(address.repository, splits, None if is_shown else tag_of(name.version))
    remarks = [
        f"{other} was {'erased' if lake.store.entry(other.erasure) else 'recalled'}, and is still in the history of "
        f"{address}. Only deleting the repository removes it."
        for other in earlier
        if _is_recalled(lake, other)
    ]
    return HubCopy(str(address), commit, verification, loading, tuple(remarks))


def _existing(address: HubAddress) -> Repository | None:
    try:
        return look_up(address)
    except NoRepositoryError:
        return None


def _create(address: HubAddress) -> Repository:
    """Create a private repository. One that is to be public is opened only once its files are verified."""
    from huggingface_hub import HfApi

    with asking(address, writes=True):
        HfApi().create_repo(address.repository, repo_type="dataset", private=True)
    if not (repository := look_up(address)).is_private:
        raise EgodataError(f"{address} was made public by the Hub, so nothing was uploaded. Make it private there.")
    return repository


def _deliveries_to(lake: Lake, address: HubAddress) -> Deliveries:
    names = (*versions.names(lake), *versions.erased(lake))
    logs = ((name, delivery) for name in names for delivery in lake.history(name.deliveries, Delivery))
    return {name: delivery for name, delivery in logs if delivery.to.lower() == str(address).lower()}


def _is_recalled(lake: Lake, name: ReleaseName) -> bool:
    return any(map(lake.store.entry, (name.recall_pointer, name.erasure)))


def _tags(address: HubAddress) -> dict[str, str]:
    """Return the commit of each tag that publishing reads or writes."""
    from huggingface_hub import HfApi

    with asking(address):
        refs = HfApi().list_repo_refs(address.repository, repo_type="dataset")
    if any(branch.name == LEROBOT_TAG for branch in refs.branches):
        raise EgodataError(
            f"{address} has a branch {LEROBOT_TAG}, which LeRobot would load in place of this release. Delete that "
            "branch, or name a new repository."
        )
    # The Hub lists an annotated tag with the id of the tag itself, so each is looked up.
    ours = (tag.name for tag in refs.tags if tag.name == LEROBOT_TAG or tag.name.startswith(tag_of("")))
    return {tag: look_up(replace(address, revision=tag)).commit for tag in ours}


def _titles(address: HubAddress) -> list[str]:
    """Return the title of each commit but the first, which the Hub makes."""
    from huggingface_hub import HfApi

    with asking(address):
        return [commit.title for commit in HfApi().list_repo_commits(address.repository, repo_type="dataset")][:-1]


def _point_tag(address: HubAddress, tag: str, commit: str, tags: Mapping[str, str]) -> None:
    from huggingface_hub import HfApi

    if tags.get(tag) != commit:
        with asking(address, writes=True):
            if tag in tags:
                HfApi().delete_tag(address.repository, tag=tag, repo_type="dataset")
            HfApi().create_tag(address.repository, tag=tag, revision=commit, repo_type="dataset")


def _plan(
    lake: Lake,
    repository: Repository,
    name: ReleaseName,
    contents: Contents,
    earlier: Deliveries,
    tags: Mapping[str, str],
) -> tuple[str | None, bool]:
    """Return the commit that already holds the version, and whether LeRobot is to load it by default.

    Raise if publishing would replace anything but an earlier version of this program.
    """
    address, head = HubAddress(repository.name), list_files(repository.name, repository.commit)
    head.pop(ATTRIBUTES, None)
    tagged = tags.get(tag_of(name.version))
    if tagged and not contents.are_in(list_files(repository.name, tagged)):
        raise EgodataError(
            f"{address} has another release under the tag {tag_of(name.version)}. Name a new repository."
        )
    if contents.are_in(head):
        return (tagged or repository.commit), True
    shown, others = None, sorted(head)
    for other in (other for other in earlier if other.program == name.program and tag_of(other.version) in tags):
        files = list_files(repository.name, tags[tag_of(other.version)])
        if head and len(differing := [path for path in head if files.get(path) != head[path]]) < len(others):
            shown, others = other, differing
    if others and not (tagged and shown == name):
        advice = "Move that card's text elsewhere and delete it there" if others == [CARD] else "Name a new repository"
        raise EgodataError(
            f"{address} holds files that this lake did not publish for the program `{name.program}`: "
            f"{some_of(others, 3)}. Nothing was replaced. {advice}, then publish again."
        )
    if shown == name:
        return tagged, True
    numbers = [changes.parse_version(each.version) for each in (name, shown or name)]
    if shown and numbers[0] and numbers[1] and numbers[0] < numbers[1] and not _is_recalled(lake, shown):
        if not tagged:
            raise EgodataError(f"{address} has {shown}, which {name} would replace. Name a new repository for it.")
        return tagged, False
    return None, True


def _check_public(lake: Lake, delivery: Delivery, earlier: Deliveries) -> None:
    """Record that what a public repository holds is public, and raise if this delivery is not meant to be."""
    _record_as_public(lake, earlier, delivery.by)
    if not delivery.is_public:
        raise EgodataError(
            f"{delivery.to} is public, so anyone could read this release there. If that is meant, add --public, "
            "which needs the right `publish`. If not, name a new repository, which will be private."
        )


def _check_history(
    lake: Lake, programs: Programs, delivery: Delivery, earlier: Deliveries, existing: HubAddress | None
) -> None:
    """Raise if a private repository has ever held anything that may not be made public."""
    advice = f"Making {delivery.to} public would show its whole history, so name a new repository."
    try:
        for other in earlier:
            publishing.publishable(lake, programs, other, delivery)
    except EgodataError as error:
        raise EgodataError(f"{advice} {error}") from None
    if not existing:
        return
    if unknown := [title for title in _titles(existing) if title not in map(upload.title_of, earlier)]:
        raise EgodataError(f"{advice} It has commits that this lake did not make: {some_of(map(repr, unknown), 3)}.")
    if others := _other_refs(existing):
        raise EgodataError(f"{advice} It has branches, tags or pull requests of its own: {some_of(others, 3)}.")


def _other_refs(address: HubAddress) -> list[str]:
    """Return the branches, tags and pull requests that publishing did not make. Each may hold other files."""
    from huggingface_hub import HfApi

    with asking(address):
        refs = HfApi().list_repo_refs(address.repository, repo_type="dataset", include_pull_requests=True)
    every = (ref.ref for ref in (*refs.branches, *refs.tags, *(refs.pull_requests or ())))
    ours = ("refs/heads/main", f"refs/tags/{LEROBOT_TAG}")
    return [ref for ref in every if ref not in ours and not ref.startswith(f"refs/tags/{tag_of('')}")]


def _record_as_public(lake: Lake, deliveries: Deliveries, by: str) -> None:
    for name, delivery in deliveries.items():
        if not delivery.is_public:
            lake.append(name.deliveries, delivery.model_copy(update={"is_public": True, "by": by, "at": now()}))


def _make_public(lake: Lake, address: HubAddress, by: str, others: Deliveries) -> None:
    from huggingface_hub import HfApi

    _record_as_public(lake, others, by)
    with asking(address, writes=True):
        HfApi().update_repo_settings(address.repository, private=False, repo_type="dataset")
