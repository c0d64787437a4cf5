"""Label events as Parquet. A Parquet file cannot be appended to, so it is made from JSON Lines at the end."""

from pathlib import Path

import pyarrow as pa
from pyarrow import json, parquet

from tidegate.events import LABELS, LabelEvent

_BLOCK_BYTES = 4 * 1024 * 1024
_NOT_TEXT = {
    "schema_version": pa.int32(),
    "scores": pa.struct(dict.fromkeys(LABELS, pa.float64())),
    "alert": pa.bool_(),
    "targets": pa.list_(pa.string()),
    "spans": pa.list_(pa.struct({"field": pa.string(), "start": pa.int32(), "end": pa.int32()})),
    "source": pa.struct({"topic": pa.string(), "partition": pa.int32(), "offset": pa.int64()}),
    "scored_at": pa.timestamp("ms", "UTC"),
}
_SCHEMA = pa.schema({name: _NOT_TEXT.get(name, pa.string()) for name in LabelEvent.model_fields})


def convert(lines: Path, output: Path) -> None:
    with lines.open("rb") as file, parquet.ParquetWriter(output, _SCHEMA, compression="zstd") as writer:
        while block := b"".join(file.readlines(_BLOCK_BYTES)):
            writer.write(json.read_json(pa.BufferReader(block), parse_options=json.ParseOptions(_SCHEMA)))
