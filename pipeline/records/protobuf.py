"""A writer's Protobuf schema, compiled by protoc, and its messages as Python values."""

import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC
from functools import cache
from importlib.resources import files
from io import BytesIO
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from avro.errors import AvroException
from avro.io import BinaryDecoder
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from google.protobuf.message import DecodeError

MAIN = "writer.proto"
COMPILE_SECONDS = 60

type Convert = Callable[[Any], Any]

# The well-known types that stand for one value.
WRAPPED = "Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes"
SINGLE: dict[str, Convert] = {
    **{f"google.protobuf.{name}Value": lambda message: message.value for name in WRAPPED},
    **{f"google.protobuf.{n}": json_format.MessageToDict for n in ("Struct", "Value", "ListValue")},
    "google.protobuf.Timestamp": lambda moment: moment.ToDatetime(UTC),
    "google.protobuf.Duration": lambda span: span.seconds + span.nanos / 1e9,
    "confluent.type.Decimal": lambda n: float(f"{int.from_bytes(n.value, signed=True)}e{-n.scale}"),
}


class Messages:
    """The message types of one .proto file.

    `imports` holds the text of the files that it imports, and `built_in` compiled ones. Others
    may lie in `folder`.
    """

    def __init__(
        self,
        text: str,
        imports: Mapping[str, str],
        built_in: Iterable[bytes] = (),
        folder: Path | None = None,
    ) -> None:
        self._pool = descriptor_pool.DescriptorPool()
        for self._file in _compile({**imports, MAIN: text}, built_in, folder).file:  # ours is last
            self._pool.Add(self._file)
        self._parser = cache(self._parser_at)

    def parse(self, body: bytes) -> Any:
        """A message of the file's first type."""
        return self._parser((0,))(body)

    def parse_indexed(self, body: bytes) -> Any:
        """A message behind the indexes by which a registry's serializer names its type."""
        if body[:1] == b"\0":
            return self.parse(body[1:])
        numbers = BinaryDecoder(source := BytesIO(body))  # they are written as Avro's are
        try:
            path = tuple(numbers.read_long() for _ in range(numbers.read_long()))
        except AvroException:
            raise ValueError("damaged Protobuf: it ends in its message indexes") from None
        return self._parser(path)(source.read())

    def _parser_at(self, path: tuple[int, ...]) -> Callable[[bytes], Any]:
        names, inner = [self._file.package], self._file.message_type
        for index in path or (-1,):
            if index not in range(len(inner)):
                raise ValueError(f"the schema has no message type at {list(path)!s:.60}")
            names.append(inner[index].name)
            inner = inner[index].nested_type
        descriptor = self._pool.FindMessageTypeByName(".".join(filter(None, names)))
        decode, plain = message_factory.GetMessageClass(descriptor).FromString, _plain(descriptor)

        def parse(body: bytes) -> Any:
            try:
                return plain(decode(body))
            except (DecodeError, OverflowError) as error:
                raise ValueError(f"damaged Protobuf: {error}") from None

        return parse


def _compile(texts: Mapping[str, str], built_in: Iterable[bytes], folder: Path | None) -> Any:
    given = descriptor_pb2.FileDescriptorSet()
    given.file.extend(map(descriptor_pb2.FileDescriptorProto.FromString, built_in))
    with TemporaryDirectory() as work:
        for name, text in texts.items():
            if (place := PurePosixPath(name)).is_absolute() or ".." in place.parts:
                raise ValueError(f"cannot use the Protobuf schema: it imports {name!r}")
            (path := Path(work, "sources", place)).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        Path(work, "given").write_bytes(given.SerializeToString())
        paths = ["sources", *filter(None, [folder and folder.resolve()])]
        paths.append(
            f"google/type={files('google.type') / 'date.proto'}".removesuffix("date.proto")
        )
        command = [sys.executable, "-m", "grpc_tools.protoc", *(f"-I{path}" for path in paths)]
        command += ["--descriptor_set_in=given", "--include_imports", "-ocompiled", MAIN]
        done = subprocess.run(
            command, cwd=work, capture_output=True, text=True, timeout=COMPILE_SECONDS
        )
        if done.returncode:
            raise ValueError(f"cannot use the Protobuf schema: {done.stderr.strip():.300}")
        return descriptor_pb2.FileDescriptorSet.FromString(Path(work, "compiled").read_bytes())


@cache
def _plain(descriptor: Any) -> Convert:
    """Makes a dictionary of a message. A field that can be unset, and is, is left out."""
    if single := SINGLE.get(descriptor.full_name):
        return single
    fields = [(f.name, f.has_presence, _field(f)) for f in descriptor.fields]
    return lambda message: {
        name: convert(getattr(message, name)) if convert else getattr(message, name)
        for name, optional, convert in fields
        if not optional or message.HasField(name)
    }


def _field(field: Any) -> Convert | None:
    if field.message_type and field.message_type.GetOptions().map_entry:
        value = _item(field.message_type.fields_by_name["value"]) or (lambda same: same)
        return lambda entries: {str(key): value(item) for key, item in entries.items()}
    item = _item(field)
    if field.is_repeated:
        return (lambda items: list(map(item, items))) if item else list
    return item


def _item(field: Any) -> Convert | None:
    if field.enum_type:
        names = {value.number: value.name for value in reversed(field.enum_type.values)}
        return lambda number: names.get(number) or str(number)
    if kind := field.message_type:
        return lambda message: _plain(kind)(message)  # only now, as a type may hold itself
    return None
