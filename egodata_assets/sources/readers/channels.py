"""Cameras whose file does not say whether red or blue comes first. The manifest's `channel_order` can say so."""

from av import VideoFrame

from egodata_assets.core.records.manifest import channel_orders
from egodata_assets.core.records.streams import ChannelOrder


def stated_order(camera: str, channel_order: str) -> ChannelOrder | None:
    """Return what the reader's `channel_order` setting says of one camera, by its label, or else of all."""
    orders = channel_orders(channel_order)
    order = orders.get(camera) or orders.get("")
    return ChannelOrder(order=order) if order else None


def in_true_colours(frame: VideoFrame, channels: ChannelOrder | None) -> VideoFrame:
    """Exchange red and blue in a frame that was decoded as if it were RGB, if it is BGR."""
    if not channels or channels.order == "rgb":
        return frame
    return VideoFrame.from_ndarray(frame.to_ndarray(format="rgb24"), format="bgr24")
