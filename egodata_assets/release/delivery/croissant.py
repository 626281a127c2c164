"""A release as Croissant 1.1: its tables as record sets, its provenance in PROV-O, and its conditions of use."""

import re
from contextlib import suppress
from importlib.metadata import version
from typing import Any

from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

from egodata_assets.core.programs import Program
from egodata_assets.core.records.base import now
from egodata_assets.core.records.release import Contents, PinnedCapture, Plan, Split
from egodata_assets.release.canonical import column_types
from egodata_assets.release.delivery.dictionary import fields_of
from egodata_assets.release.delivery.evidence import usage_conditions
from egodata_assets.release.exports.lerobot import EPISODE_IDS_PATH

FILE = "croissant.json"
_OWN_TERMS = re.findall(
    r"\w+",
    """
    arrayShape citeAs column containedIn equivalentProperty extract field fileProperty fileObject fileSet
    format includes isArray isLiveDataset jsonPath key md5 parentField path recordSet references regex
    repeated replace samplingRate separator source subField transform
""",
)
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "dct": "http://purl.org/dc/terms/",
    "prov": "http://www.w3.org/ns/prov#",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "conformsTo": "dct:conformsTo",
    **{term: {"@container": "@language"} for term in ("name", "description")},
    "data": {"@id": "cr:data", "@type": "@json"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    **{term: f"cr:{term}" for term in _OWN_TERMS},
}
_TYPES = {"float32": "cr:Float32", "int64": "cr:Int64", "bool": "sc:Boolean", "string": "sc:Text"}
_PARQUET = "application/x-parquet"
_OF_AN_EPISODE = {
    "episode_index": ("int64", "Its place in this split"),
    "id": ("string", "The same in every version and format"),
    "capture": ("string", "The take that it was cut from"),
    "task": ("string", "Its instruction at its first step"),
    "outcome": ("string", "success, failure, interrupted or unknown"),
    "frames": ("int64", "Its length in steps"),
}


def record_set(split: Split, of: str) -> str:
    return f"{split}_{of}"


def description(contents: Contents, program: Program) -> dict[str, Any]:
    plan, files, records = contents.plan, [], []
    about = {each.name: each for each in fields_of(contents)}
    for split in plan.by_split():
        root, episodes, steps = f"lerobot/{split}", record_set(split, "episodes"), record_set(split, "steps")
        files += [
            _files(episodes, f"{root}/{EPISODE_IDS_PATH}", _PARQUET),
            _files(steps, f"{root}/data/*/*.parquet", _PARQUET),
        ]
        files += [_files(record_set(split, "videos"), f"{root}/videos/*/*/*.mp4", "video/mp4")] * bool(
            plan.layout.cameras
        )
        of_steps = [
            _field(steps, "episode_index", "int64", "Its episode")
            | {"references": {"field": {"@id": f"{episodes}/episode_index"}}},
            _field(steps, "frame_index", "int64", "Its place in its episode"),
            *(
                _field(steps, name, kind, about[name].description, *about[name].shape)
                for name, kind in column_types(plan.layout).items()
            ),
        ]
        of_episodes = [_field(episodes, name, *each) for name, each in _OF_AN_EPISODE.items()]
        records += [
            {"@type": "cr:RecordSet", "@id": name, "name": name, "field": fields}
            for name, fields in ((episodes, of_episodes), (steps, of_steps))
        ]
    software = {"@type": "prov:SoftwareAgent", "name": f"egodata {version('egodata')}"}
    return {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.1",
        "name": plan.program,
        "version": plan.version if re.fullmatch(r"\d+(\.\d+){0,2}", plan.version) else "0.0.0",
        "alternateName": f"{plan.program}@{plan.version}",
        "identifier": f"sha256:{plan.digest}",
        "description": " ".join(filter(None, [program.task and program.task.rstrip(".") + ".", plan.claim])),
        **_publication(plan, program),
        "usageInfo": {
            "@type": "sc:CreativeWork",
            "name": "Conditions of use",
            "text": " ".join(usage_conditions(plan, program)),
        },
        "rai:dataLimitations": list(contents.limitations),
        "prov:wasGeneratedBy": {
            "@type": "prov:Activity",
            "name": "egodata release build",
            "prov:wasAssociatedWith": software,
        },
        "prov:wasDerivedFrom": [
            {"@type": "prov:Entity", "name": each.public_id} | _made(each) for each in plan.captures
        ],
        "distribution": files,
        "recordSet": records,
    }


def unstated(program: Program) -> list[str]:
    """Return the keys that Croissant requires and the program leaves out."""
    return [key for key in ("license", "creator", "url") if not getattr(program, key)]


def _publication(plan: Plan, program: Program) -> dict[str, Any]:
    """Return the properties that Croissant requires. Where the program states none, the value says so."""
    today = f"{now():%Y-%m-%d}"
    notes = ["datePublished is the day of the build, since a release is sealed before it is delivered."]
    if keys := unstated(program):
        notes.append(f"Its maker did not state: {', '.join(keys)}.")
    if not program.url:
        notes.append("So url is the release's digest, and not a web page.")
    return {
        "url": program.url or f"urn:sha256:{plan.digest}",
        "creator": [{"@type": "sc:Organization", "name": name} for name in program.creator or ["Not stated"]],
        "license": _license(program.license),
        "dateCreated": today,
        "datePublished": today,
        "disambiguatingDescription": " ".join(notes),
    }


def _license(stated: str | None) -> str | dict[str, str]:
    """Croissant takes an address or a work, and recommends the addresses of SPDX's list."""
    if not stated:
        return {"@type": "sc:CreativeWork", "name": "Not stated", "description": "Ask whoever delivered the release."}
    if re.fullmatch(r"https?://\S+", stated):
        return stated
    with suppress(InvalidLicenseExpression):
        if re.fullmatch(r"(?!LicenseRef-)[\w.-]+", identifier := canonicalize_license_expression(stated)):
            return f"https://spdx.org/licenses/{identifier}.html"
    return {"@type": "sc:CreativeWork", "name": stated}


def _made(capture: PinnedCapture) -> dict[str, Any]:
    if not (made := capture.provenance):
        return {}
    sources = [{"@type": "prov:Entity", "name": each} for each in made.sources]
    return {"prov:wasGeneratedBy": {"@type": "prov:Activity", "name": made.kind}, "prov:wasDerivedFrom": sources}


def _files(name: str, pattern: str, kind: str) -> dict[str, Any]:
    return {
        "@type": "cr:FileSet",
        "@id": f"{name}_files",
        "name": f"{name}_files",
        "includes": pattern,
        "encodingFormat": kind,
    }


def _field(records: str, name: str, dtype: str, description: str, width: int = 1) -> dict[str, Any]:
    """LeRobot stores a vector of one as a scalar."""
    return {
        "@type": "cr:Field",
        "@id": f"{records}/{name}",
        "name": name,
        "description": description,
        "dataType": _TYPES[dtype],
        **({"isArray": True, "arrayShape": str(width)} if width > 1 else {}),
        "source": {"fileSet": {"@id": f"{records}_files"}, "extract": {"column": name}},
    }
