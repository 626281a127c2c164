"""Parses the address of a dataset on the Hugging Face Hub."""

import re
from dataclasses import dataclass
from urllib.parse import quote, unquote

from egodata_assets.core.errors import UsageError

PREFIX = "hf://datasets/"
_NAME = r"(?![^/@]*(?:--|\.\.))\w(?:[\w.-]{0,94}\w)?"
_ADDRESS = re.compile(rf"{PREFIX}({_NAME}/{_NAME})(?:@(refs/(?:pr|convert)/[^/]+|[^/]+))?(?:/(.*))?", re.ASCII)
_WEBSITE = re.compile(r"(?:https?://)?(?:www\.)?(?:huggingface\.co|hf\.co)/", re.IGNORECASE)
_PAGE = re.compile(r"datasets/([^/]+/[^/]+?)(?:\.git)?(?:/(?:tree|blob|resolve|commit)/([^/]+)(/.*)?|/viewer.*|/)?")


@dataclass(frozen=True)
class HubAddress:
    """A dataset repository, or a file or a folder in it."""

    repository: str  # OWNER/NAME
    revision: str | None = None  # a branch, a tag or a commit
    path: str = ""

    def __str__(self) -> str:
        revision = f"@{quote(self.revision, safe='')}" if self.revision else ""
        return f"{PREFIX}{self.repository}{revision}/{self.path}".rstrip("/")


def is_hub_address(written: str) -> bool:
    """Return whether the text is meant as an address on the Hub, spelt rightly or not."""
    return written.lower().startswith("hf:/") or bool(_WEBSITE.match(written))


def parse_address(written: str) -> HubAddress:
    """Parse `hf://datasets/OWNER/NAME[@REVISION][/PATH]`, or the address of that page on the Hub's website."""
    text = written.strip()
    if (site := _WEBSITE.match(text)) and (page := _PAGE.fullmatch(re.split("[?#]", text[site.end() :])[0])):
        text = PREFIX + page[1] + (f"@{page[2]}" if page[2] else "") + unquote(page[3] or "")
    match = _ADDRESS.fullmatch(text)
    if not match or (bool(path := (match[3] or "").strip("/")) and {"", ".", ".."} & {*path.split("/")}):
        meant = PREFIX + re.sub(r"(?i)^hf:/+(datasets?/)?", "", text)
        form = meant if meant != text and _ADDRESS.fullmatch(meant) else f"{PREFIX}OWNER/NAME[@REVISION]"
        raise UsageError(f"{written} is not the address of a dataset on the Hugging Face Hub. Write {form}")
    return HubAddress(match[1], match[2] and unquote(match[2]), path)
