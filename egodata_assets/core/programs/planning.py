"""The keys of a program that only reports read. They change no verdict, and never ship in a release."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from egodata_assets.core.records.user_input import Listed, UserInput

Money = Annotated[float, Field(ge=0)]


class Target(UserInput):
    """A coverage target: a number of different values, or the accepted episodes wanted for each value."""

    different: PositiveInt | None = None
    episodes: dict[str, NonNegativeInt] = {}

    @model_validator(mode="before")
    @classmethod
    def _from_its_short_forms(cls, values: Any) -> Any:
        if isinstance(values, list):
            raise ValueError("lists values. Give the episodes wanted for each, as in `{dim: 20, bright: 20}`.")
        if not isinstance(values, dict):
            return {"different": values}
        is_long_form = isinstance(values.get("episodes"), dict) or values.keys() == {"different"}
        return values if is_long_form else {"episodes": values}


def _price(value: object) -> object:
    if isinstance(value, dict | Price):
        return value
    if str(value).strip() != "0":
        raise ValueError(f"is {value!r}, which has no unit. Write it like `{{per_hour: 30}}`, or 0 for none.")
    return {"fixed": 0}


class Price(UserInput):
    """The rates of one part of the cost, which are summed."""

    fixed: Money | None = None
    per_hour: Money | None = None
    per_capture: Money | None = None
    per_attempt: Money | None = None
    per_review: Money | None = None
    per_rework: Money | None = None


Priced = Annotated[Price, BeforeValidator(_price)]


class Costs(UserInput):
    """A program's `costs` section: the price of each part of collecting the data."""

    currency: str | None = None
    hardware: Priced | None = None
    resets: Priced | None = None
    operators: Priced | None = None
    review: Priced | None = None
    conversion: Priced | None = None
    rework: Priced | None = None


class Acceptance(UserInput):
    """A program's `acceptance` section: the targets that a release's report is judged against."""

    critical_events: Listed = ()  # event labels that every successful episode must have
    success_rate: Annotated[float, Field(gt=0, lt=1)] | None = None  # of independent closed-loop trials
