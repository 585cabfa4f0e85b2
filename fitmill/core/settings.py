"""The settings that all pipelines have, and how any settings are checked."""

import codecs
import re
import tomllib
from collections.abc import Iterator, Mapping
from functools import cache
from types import FunctionType
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from fitmill.core.errors import InputError, suggest

Item = TypeVar("Item")


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | range) else [value]


Many = Annotated[list[Item], BeforeValidator(as_list)]
"""One value or a list of them."""
Grid = Annotated[list[Item], BeforeValidator(as_list), Field(min_length=1)]
"""One value, or a list whose values are all tried."""
Column = Annotated[str, BeforeValidator(lambda name: str(name) if isinstance(name, int) else name)]
"""A column's name, or its number counted from 1."""
ModelName = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_.-]{0,99}$")]


class Settings(BaseModel):
    """Frozen settings that refuse unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Checked settings, or an InputError that names each wrong key."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problems = {_key(detail): _explain(cls, detail) for detail in reversed(error.errors())}
            raise InputError(" ".join(reversed(problems.values()))) from None

    @classmethod
    def parse_field(cls, name: str, value: Any, prefix: str) -> Any:
        """One value as its field takes it. `prefix` comes before the field's name in the user's key."""
        try:
            return _field_adapter(cls, name).validate_python(value)
        except ValidationError as error:
            raise InputError(
                f"The setting {prefix}{name} cannot be {value!r}. {error.errors()[0]['msg']}."
            ) from None

    @classmethod
    def describe(cls, prefix: str = "") -> Iterator[tuple[str, type[Settings]]]:
        """Every dotted key, with the class that has it."""
        for name, field in cls.model_fields.items():
            if isinstance(field.annotation, type) and issubclass(field.annotation, Settings):
                yield from field.annotation.describe(f"{prefix}{name}.")
            else:
                yield prefix + name, cls


@cache
def _field_adapter(settings: type[Settings], name: str) -> TypeAdapter:
    field: Any = settings.model_fields[name]
    kind: Any = Annotated[field.annotation, *field.metadata] if field.metadata else field.annotation
    return TypeAdapter(kind, config=ConfigDict(allow_inf_nan=False))


def _key(detail: Mapping[str, Any]) -> str:
    return ".".join(part for part in detail["loc"] if isinstance(part, str))


def unknown_setting(key: str, keys: list[str]) -> InputError:
    elsewhere = [name for name in keys if name.rpartition(".")[2] == key.rpartition(".")[2]]
    hint = f" Did you mean {elsewhere[0]!r}?" if elsewhere else suggest(key, keys)
    return InputError(f"There is no setting {key!r}.{hint}")


def _explain(settings: type[Settings], detail: Mapping[str, Any]) -> str:
    key, keys = _key(detail), [name for name, _ in settings.describe()]
    if detail["type"] == "extra_forbidden":
        return str(unknown_setting(next(iter(flatten({key: detail["input"]})), key), keys))
    if detail["type"] == "value_error":
        return str(detail["ctx"]["error"])
    key = next((name for name in keys if key.startswith(f"{name}.")), key)
    return f"The setting {key} cannot be {detail['input']!r}. {detail['msg']}."


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested tables as dotted keys."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        flat |= flatten(value, f"{prefix}{name}.") if isinstance(value, Mapping) else {prefix + name: value}
    return flat


def nest(values: Mapping[str, Any], depth: int = 2) -> dict[str, Any]:
    """Dotted keys as nested tables, with values that JSON can hold.

    Below the second level the keys are users' column names, whose dots are their own.
    """
    if not isinstance(values, Mapping):
        raise InputError('Settings are a dictionary, such as {"model.factors": [8, 32]}.')
    nested: dict[str, Any] = {}
    for key, value in values.items():
        first, *rest = str(key).split(".", depth) if depth > 0 else [key]
        value = nest(value, depth - 1 - len(rest)) if isinstance(value, Mapping) else _plain(value)
        for part in reversed(rest):
            value = {part: value}
        nested = merge(nested, {first: value})
    return nested


def _plain(value: Any) -> Any:
    """A class or a function is named by its import path."""
    if isinstance(value, type | FunctionType):
        return f"{value.__module__}.{value.__qualname__}"
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if both_tables else value
    return merged


def parse_value(text: str) -> Any:
    """A value as `--set` takes it: TOML, or else plain text."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        # A shell strips the quotes from ["a", "b"].
        words = re.fullmatch(r"\[([^\[\]\"']+)\]", text.strip())
        return [parse_value(word.strip()) for word in words[1].split(",")] if words else text


def _known_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError(f"data.encoding cannot be {name!r}. Give a codec's name, such as cp1251.") from None
    return codecs.lookup(name).name.replace("-", "_")


class FileSettings(Settings):
    """How to read a file, where the file itself does not make it clear."""

    separator: Annotated[str, Field(pattern=r"^([^\r\n\"\x00\x80-\x{10FFFF}]|::)$")] | None = None
    """The character between cells, or `::`. Unset: detected."""
    encoding: Annotated[str, AfterValidator(_known_encoding)] | None = None
    """A Python codec name, such as `cp1251`. Unset: UTF-8, UTF-16, Windows-1252 or GB18030, detected."""
    header: bool | None = None
    """Whether the table's first row holds column names. Unset: detected."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, which settles numbers such as `1,234`. Unset: read from the file's other numbers."""
    day_first: bool | None = None
    """Whether `01/02/2024` is 1 February. Unset: read from the column's other dates."""
    sheet: Column | None = None
    """The sheet of a workbook or the member of a zip file, where there are several."""
    max_rejected: float = Field(0.05, ge=0, le=1)
    """The share of unreadable rows above which the run stops."""

    def for_reader(self) -> FileSettings:
        """Only what changes the cells, so that other changes do not read a file again."""
        return FileSettings.parse(self.model_dump(include=set(FileSettings.model_fields) - {"max_rejected"}))


class SplitSettings(Settings):
    """Which rows train, which choose and which judge."""

    kind: Literal["random", "time"] = "random"
    """`random` hashes each row's identity; `time` holds out the latest rows."""
    test_share: float = Field(0.2, ge=0, le=0.9)
    """The share of rows that judge the winner. Ignored with `--test`."""
    validation_share: float = Field(0.1, ge=0, le=0.9)
    """The share of the other rows that choose the winner."""

    def without_test(self) -> Self:
        return self.parse(self.model_dump() | {"test_share": 0})


class RunSettings(Settings):
    """Where the fits run."""

    executor: Literal["threads", "dask"] = "threads"
    """`dask` runs the grid's fits on a Dask cluster."""
    address: str | None = None
    """The address of a Dask scheduler. Unset: a local cluster is started."""
    workers: int = Field(2, ge=1, le=256)
    """The worker processes of a local Dask cluster."""

    @model_validator(mode="after")
    def _address_needs_dask(self) -> Self:
        if self.address and self.executor != "dask":
            raise ValueError("run.address is a Dask scheduler's address. Add --set run.executor=dask.")
        return self


class PromotionSettings(Settings):
    """When a new model becomes the champion."""

    approval: Literal["auto", "manual"] = "auto"
    """With `manual`, only `fitmill promote` changes the champion."""
    tolerance: float = Field(0.02, ge=0)
    """The interval must rule out that the new model's loss is higher by more than this share."""
    min_rows_share: float = Field(0.8, ge=0, le=1)
    """The champion stays if the new data has fewer rows than this share of its own."""


class BacktestOptions(Settings):
    periods: int = Field(4, ge=1, le=100)
    length: float | None = Field(None, gt=0)
    """Of a period: in days, for loans in months, and for times that are not dates in their own unit."""
    hindsight: bool = False
    """For loans: train on the final outcomes of all earlier loans, though some came after the date."""


class PipelineSettings(Settings):
    """What every training flow is told."""

    name: ModelName
    """The name of the registered model and of the experiment. Each name has its own champion."""
    seed: int = Field(0, ge=0, lt=2**31)
    """Seeds the split and every random draw."""
    refit: bool = True
    """Once evaluated, fit the winner again on all rows. Rows given with `--test` never train."""
    run: RunSettings = Field(default_factory=RunSettings)
    promotion: PromotionSettings = Field(default_factory=PromotionSettings)

    @property
    def is_leaky(self) -> bool:
        """Whether the model is asked to read what is not known when it is used."""
        return False

    def import_paths(self) -> list[str]:
        """The user's own code that these settings name."""
        return []

    def check_plugins(self, loaded: Mapping[str, Any]) -> None:
        """Refuse at the start what `import_paths` turn out to name, if it is not what they should."""

    def without_baselines(self) -> Self:
        return self.model_copy(update={"baselines": []})
