"""The wire format between workers: versioned msgpack, with arrays as raw bytes."""

from typing import Any

import msgpack
import numpy as np

from beliefmesh.base.errors import ClusterError
from beliefmesh.base.execution import Frame

VERSION = 1


def pack(epoch: str, frame: Frame) -> bytes:
    """`epoch` names one life of one worker group, so that frames from before a restart can be dropped."""
    return msgpack.packb([VERSION, epoch, frame], default=_encode)


def unpack(payload: bytes) -> tuple[str, Frame]:
    """The epoch and the frame. Its arrays are read-only."""
    version, *content = msgpack.unpackb(payload, object_hook=_decode, strict_map_key=False)
    if version != VERSION:
        raise ClusterError(f"A worker sent wire format {version}, and this one reads {VERSION}.")
    epoch, frame = content
    return epoch, frame


def _encode(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return {"@dtype": value.dtype.str, "shape": value.shape, "data": value.ravel().view(np.uint8).data}
    raise TypeError(f"A frame cannot hold a {type(value).__name__}.")


def _decode(fields: dict[str, Any]) -> Any:
    if "@dtype" not in fields:
        return fields
    return np.frombuffer(fields["data"], fields["@dtype"]).reshape(fields["shape"])
