"""Says who may decide on a version in a deployment. On one machine, whoever runs egodata may."""

from egodata_assets.core import settings
from egodata_assets.core.errors import EgodataError, some_of


def refusal_for(user: str) -> str | None:
    """Return why a person may not approve, reject, recall or publish in a deployment, or None if they may."""
    if not (managers := settings.release_managers()):
        return (
            "Only release managers decide on a version, and this deployment names none. Whoever runs it lists their "
            "sign-in names under `EGODATA_RELEASE_MANAGERS` in `deploy/.env`, and starts the services again."
        )
    if user.strip() not in managers:
        return f"Only release managers decide on a version, and {user} is not one. Ask one of: {some_of(managers, 10)}."
    return None


def require_manager(user: str) -> None:
    """Raise if this is a deployment, and the person is not one of its release managers."""
    if settings.is_deployed() and (refusal := refusal_for(user)):
        raise EgodataError(refusal)
