"""Writes TFRecord files and encodes `tf.train.Example` messages, without TensorFlow."""

import struct
from collections.abc import Iterable, Mapping
from functools import cache
from typing import IO, Any

import google_crc32c
import numpy as np


def checksum(data: bytes) -> bytes:
    """Return the masked CRC-32C that follows a record's length, and its data."""
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def write_record(file: IO[bytes], record: bytes) -> None:
    """Append one record, with its length and checksums, to a TFRecord file."""
    length = struct.pack("<Q", len(record))
    file.writelines((length, checksum(length), record, checksum(record)))


def example_of(lists: Mapping[str, Iterable[Any]], max_bytes: int) -> bytes | None:
    """Serialize an Example from arrays of numbers and lists of bytes.

    Return None if adding a piece of bytes takes its estimated size past `max_bytes`.
    """
    example, size_bytes = example_type()(), 0
    for key, values in lists.items():
        feature = example.features.feature.add(key=key).value
        if isinstance(values, np.ndarray):
            is_float = values.dtype.kind == "f"
            (feature.floats if is_float else feature.integers).value.extend(
                (values if is_float else values.astype(np.int64)).tolist()
            )
            size_bytes += 10 * values.size
            continue
        for piece in values:
            if (size_bytes := size_bytes + len(piece)) > max_bytes:
                return None
            feature.bytes.value.append(piece)
    return bytes(example.SerializeToString())


@cache
def example_type() -> Any:
    """Return a protobuf class with the wire format of `tf.train.Example`, under names of our own."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    kinds = descriptor_pb2.FieldDescriptorProto
    layout: dict[str, list[tuple[str, Any, bool]]] = {  # each field's name, type and whether it repeats
        "Bytes": [("value", kinds.TYPE_BYTES, True)],
        "Floats": [("value", kinds.TYPE_FLOAT, True)],
        "Integers": [("value", kinds.TYPE_INT64, True)],
        "Feature": [("bytes", "Bytes", False), ("floats", "Floats", False), ("integers", "Integers", False)],
        "Entry": [("key", kinds.TYPE_STRING, False), ("value", "Feature", False)],
        "Features": [("feature", "Entry", True)],
        "Example": [("features", "Features", False)],
    }
    file = descriptor_pb2.FileDescriptorProto(name="rlds.proto", syntax="proto3")
    for name, fields in layout.items():
        message = file.message_type.add(name=name)
        for number, (field, kind, repeats) in enumerate(fields, start=1):
            field_type = (
                {"type": kinds.TYPE_MESSAGE, "type_name": f".{kind}"} if isinstance(kind, str) else {"type": kind}
            )
            message.field.add(
                name=field, number=number, label=kinds.LABEL_REPEATED if repeats else kinds.LABEL_OPTIONAL, **field_type
            )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))
