"""Describes a release in Croissant 1.1: its tables as record sets, its provenance in PROV-O, and its terms of use."""

import re
from contextlib import suppress
from importlib.metadata import version
from typing import Any

from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

from egodata_assets.core.programs import Program
from egodata_assets.core.records.base import now
from egodata_assets.core.records.release import Contents, Credit, PinnedCapture, Plan, Split
from egodata_assets.release.canonical import column_types
from egodata_assets.release.delivery.dictionary import fields_of
from egodata_assets.release.delivery.evidence import usage_conditions
from egodata_assets.release.exports.lerobot import EPISODE_IDS_PATH

FILE = "croissant.json"
_CROISSANT_TERMS = re.findall(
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
    **{term: f"cr:{term}" for term in _CROISSANT_TERMS},
}
_TYPES = {"float32": "cr:Float32", "int64": "cr:Int64", "bool": "sc:Boolean", "string": "sc:Text"}
_PARQUET = "application/x-parquet"
_EPISODE_FIELDS = {
    "episode_index": ("int64", "The episode's index in this split"),
    "id": ("string", "The episode's id, which is the same in every version and format"),
    "capture": ("string", "The capture that the episode was cut from"),
    "task": ("string", "The instruction at the episode's first step"),
    "outcome": ("string", "success, failure, interrupted or unknown"),
    "frames": ("int64", "The episode's length in steps"),
}


def record_set(split: Split, table: str) -> str:
    """Return the id of one of a split's record sets, such as `train_steps`."""
    return f"{split}_{table}"


def description(contents: Contents, program: Program) -> dict[str, Any]:
    """Return the contents of `croissant.json`."""
    plan, files, records = contents.plan, [], []
    fields_by_name = {field.name: field for field in fields_of(contents)}
    for split in plan.by_split():
        root, episodes, steps = f"lerobot/{split}", record_set(split, "episodes"), record_set(split, "steps")
        files += [
            _file_set(episodes, f"{root}/{EPISODE_IDS_PATH}", _PARQUET),
            _file_set(steps, f"{root}/data/*/*.parquet", _PARQUET),
        ]
        files += [_file_set(record_set(split, "videos"), f"{root}/videos/*/*/*.mp4", "video/mp4")] * bool(
            plan.layout.cameras
        )
        of_steps = [
            _field(steps, "episode_index", "int64", "The index of the step's episode")
            | {"references": {"field": {"@id": f"{episodes}/episode_index"}}},
            _field(steps, "frame_index", "int64", "The step's index in its episode"),
            *(
                _field(steps, name, kind, fields_by_name[name].description, *fields_by_name[name].shape)
                for name, kind in column_types(plan.layout).items()
            ),
        ]
        of_episodes = [_field(episodes, name, *details) for name, details in _EPISODE_FIELDS.items()]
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
        **_publication_properties(plan, program),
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
            {"@type": "prov:Entity", "name": capture.public_id} | _provenance(capture) for capture in plan.captures
        ],
        **({"isBasedOn": [_source_dataset(credit) for credit in plan.credits]} if plan.credits else {}),
        "distribution": files,
        "recordSet": records,
    }


def unstated_keys(program: Program) -> list[str]:
    """Return the keys that Croissant requires and the program leaves out."""
    return [key for key in ("license", "creator", "url") if not getattr(program, key)]


def _publication_properties(plan: Plan, program: Program) -> dict[str, Any]:
    """Return the properties that Croissant requires. Where the program states none, the value says so."""
    today = f"{now():%Y-%m-%d}"
    notes = ["datePublished is the day of the build, since a release is sealed before it is delivered."]
    if keys := unstated_keys(program):
        notes.append(f"The dataset's maker did not state: {', '.join(keys)}.")
    if not program.url:
        notes.append("url is therefore the release's digest, not a web page.")
    return {
        "url": program.url or f"urn:sha256:{plan.digest}",
        "creator": [{"@type": "sc:Organization", "name": name} for name in program.creator or ["Not stated"]],
        "license": _license(program.license),
        "dateCreated": today,
        "datePublished": today,
        "disambiguatingDescription": " ".join(notes),
    }


def _license(stated: str | None) -> str | dict[str, str]:
    """Return the licence as a URL or a CreativeWork. An SPDX identifier becomes its URL, as Croissant recommends."""
    if not stated:
        return {"@type": "sc:CreativeWork", "name": "Not stated", "description": "Ask whoever delivered the release."}
    if re.fullmatch(r"https?://\S+", stated):
        return stated
    with suppress(InvalidLicenseExpression):
        if re.fullmatch(r"(?!LicenseRef-)[\w.-]+", identifier := canonicalize_license_expression(stated)):
            return f"https://spdx.org/licenses/{identifier}.html"
    return {"@type": "sc:CreativeWork", "name": stated}


def _source_dataset(credit: Credit) -> dict[str, Any]:
    """Return a source as a CreativeWork, since Croissant's readers allow one Dataset in a file."""
    version = {"version": credit.commit} if credit.commit else {}
    return {"@type": "sc:CreativeWork", "name": credit.dataset, "license": _license(credit.license)} | version


def _provenance(capture: PinnedCapture) -> dict[str, Any]:
    if not (provenance := capture.provenance):
        return {}
    sources = [{"@type": "prov:Entity", "name": source} for source in provenance.sources]
    return {"prov:wasGeneratedBy": {"@type": "prov:Activity", "name": provenance.kind}, "prov:wasDerivedFrom": sources}


def _file_set(name: str, pattern: str, kind: str) -> dict[str, Any]:
    return {
        "@type": "cr:FileSet",
        "@id": f"{name}_files",
        "name": f"{name}_files",
        "includes": pattern,
        "encodingFormat": kind,
    }


def _field(records: str, name: str, dtype: str, description: str, width: int = 1) -> dict[str, Any]:
    """Return one field of a record set. A vector of one value is a scalar, as LeRobot stores it."""
    return {
        "@type": "cr:Field",
        "@id": f"{records}/{name}",
        "name": name,
        "description": description,
        "dataType": _TYPES[dtype],
        **({"isArray": True, "arrayShape": str(width)} if width > 1 else {}),
        "source": {"fileSet": {"@id": f"{records}_files"}, "extract": {"column": name}},
    }
