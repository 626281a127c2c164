"""The `colour` gate's findings for cameras whose file does not state its channel order."""

import shlex
from collections.abc import Iterator

from egodata_assets.capture.streams.take import Signal, Take
from egodata_assets.core.errors import some_of
from egodata_assets.core.gates import Finding
from egodata_assets.core.records.manifest import channel_orders
from egodata_assets.core.records.streams import ChannelOrder


def order_finding(camera: Signal, channels: ChannelOrder, take: Take) -> Finding:
    """Pass an order that the manifest states. For an assumed one, give the command that states the other."""
    read_as = f"{camera.name} is read as {channels.order.upper()}"
    if not channels.assumed_because:
        return Finding(True, f"{read_as}, as `channel_order` says.", channels.order, stream=camera.name)
    other = "bgr" if channels.order == "rgb" else "rgb"
    # A new value replaces the old, so it has to repeat what was said of other cameras.
    stated = take.manifest.channel_order
    value = f"{stated},{camera.stream.label}={other}" if stated else other
    command = f"egodata amend {{id}} --set {shlex.quote(f'channel_order={value}')} --why TEXT"
    return Finding(
        None,
        f"The file states no channel order. {read_as}: {channels.assumed_because}.",
        channels.order,
        stream=camera.name,
        advice=f"If red things look blue, run `{command}`. If they look right, state `{channels.order}` instead.",
    )


def unused_orders(take: Take) -> Iterator[Finding]:
    """Report a `channel_order` that changed nothing, such as one for a misspelt camera."""
    orders = channel_orders(take.manifest.channel_order or "")
    if not orders or not take.cameras or any(file.reading.fault for file in take.files):
        return
    labels = [camera.stream.label for camera in take.cameras.values() if camera.stream.channels]
    if not labels:
        yield Finding(None, "`channel_order` is not used: every camera's format fixes the order of its channels.")
    elif unknown := [label for label in orders if label and label not in labels]:
        yield Finding(None, f"`channel_order` is not used for {some_of(unknown)}. It can name {some_of(labels)}.")
