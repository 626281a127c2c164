"""What the trials of one run say about each suspect."""

from egodata_assets.core.records.base import Record


class Finding(Record):
    key: str
    value: str
    values: tuple[str, ...]  # more than one where those that training lacks are taken together
    through: str | None  # the trials' conditions that tie them to its training episodes; None if they state it
    trials: int  # that state it, or are more exposed to it than the mean
    failures: int
    failure_rate: float
    low: float  # this and the next are the 95% interval, widened for clustering
    high: float
    others: int
    others_rate: float
    units: int  # how many independent things were compared
    unit: str
    p_adjusted: float | None  # for all the suspects that were tested; None if it could not be
    is_claimed: bool
    trained: int | None  # training episodes that have it; None if none states its key
    is_scarce: bool  # in training
    categories: dict[str, int]  # of its failures
    alike: tuple[str, ...] = ()  # suspects that the trials cannot tell from it
    evidence: tuple[str, ...] = ()  # from the checks of a device's captures
    note: str = ""
