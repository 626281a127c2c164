"""Handles cameras whose file does not say whether they are RGB or BGR. The manifest's `channel_order` can say."""

from av import VideoFrame

from egodata_assets.core.records.manifest import channel_orders
from egodata_assets.core.records.streams import ChannelOrder


def stated_order(camera: str, channel_order: str) -> ChannelOrder | None:
    """Return the order that `channel_order` gives for this camera or else for all cameras, or None."""
    orders = channel_orders(channel_order)
    order = orders.get(camera) or orders.get("")
    return ChannelOrder(order=order) if order else None


def apply_channel_order(frame: VideoFrame, channels: ChannelOrder | None) -> VideoFrame:
    """Swap red and blue in a frame that was decoded as RGB, if `channels` says that it is BGR."""
    if not channels or channels.order == "rgb":
        return frame
    return VideoFrame.from_ndarray(frame.to_ndarray(format="rgb24"), format="bgr24")
