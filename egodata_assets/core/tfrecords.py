"""TFRecord files and `tf.train.Example`, without TensorFlow."""

import struct
from collections.abc import Iterable, Mapping
from functools import cache
from typing import IO, Any

import google_crc32c
import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory


def checksum(data: bytes) -> bytes:
    """As it follows a record's length, and its data."""
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def write_record(file: IO[bytes], record: bytes) -> None:
    length = struct.pack("<Q", len(record))
    file.writelines((length, checksum(length), record, checksum(record)))


def example_of(lists: Mapping[str, Iterable[Any]], most_bytes: int) -> bytes | None:
    """Each list is an array of numbers, or pieces of bytes. None if those come to more than `most_bytes`."""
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
            if (size_bytes := size_bytes + len(piece)) > most_bytes:
                return None
            feature.bytes.value.append(piece)
    return bytes(example.SerializeToString())


@cache
def example_type() -> Any:
    """The wire format of `tf.train.Example`, under names of our own."""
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
        described = file.message_type.add(name=name)
        for number, (field, kind, repeats) in enumerate(fields, start=1):
            typed = {"type": kinds.TYPE_MESSAGE, "type_name": f".{kind}"} if isinstance(kind, str) else {"type": kind}
            described.field.add(
                name=field, number=number, label=kinds.LABEL_REPEATED if repeats else kinds.LABEL_OPTIONAL, **typed
            )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))
