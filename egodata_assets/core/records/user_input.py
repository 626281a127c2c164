"""The base model for what people write in manifests and programs."""

import re
import unicodedata
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ConfigDict, model_validator

from egodata_assets.core.records.base import Record


def _inside_the_capture(path: str) -> str:
    parts = unicodedata.normalize("NFC", path).replace("\\", "/").split("/")
    if not parts[0] or ".." in parts or re.match(r"\w+:[/\\]", path):
        raise ValueError(f"is {path!r}, which is outside the capture. Give a path from the manifest's own folder.")
    return "/".join(part for part in parts if part not in ("", "."))


def lower(value: object) -> object:
    """Trim and lower-case a string, and return any other value unchanged."""
    return value.strip().lower() if isinstance(value, str) else value


def _listed(value: object) -> object:
    return [item.strip() for item in re.split("[,;]", value) if item.strip()] if isinstance(value, str) else value


Listed = Annotated[tuple[str, ...], BeforeValidator(_listed)]
ONE_OR_MORE = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)  # unlike Listed, never split
CapturePath = Annotated[str, AfterValidator(_inside_the_capture)]


class UserInput(Record):
    """A record that people write, where a key left empty is a key left out."""

    model_config = ConfigDict(str_strip_whitespace=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        blank = {
            key for key, value in values.items() if value is None or (isinstance(value, str) and not value.strip())
        }
        return {key: value for key, value in values.items() if key not in blank or key not in cls.model_fields}
