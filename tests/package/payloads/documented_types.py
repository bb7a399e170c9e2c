"""Types that use what the docs of pydantic and of msgspec show.

Each module's `TRUE` has the fields of one class each, which is then a custom event, with
the type that TypeScript must give the field. `REFUSED` has what each refusal must say.
"""

PYDANTIC = """
import collections, enum, ipaddress, pathlib, re, uuid
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, Any, Generic, Literal, NamedTuple, NewType, TypeVar
import pydantic
from pydantic import *
import dataclasses
from pydantic.alias_generators import to_camel
from pydantic.json_schema import SkipJsonSchema
from typing_extensions import NotRequired, TypeAliasType, TypedDict
T = TypeVar("T")

def milliseconds(when: datetime) -> int:
    seconds = round(when.replace(tzinfo=when.tzinfo or UTC).timestamp())
    return max(seconds, 10**9) * 1000  # pydantic takes a small number for seconds.

def split(value):
    return value.split(",") if isinstance(value, str) else value

class Mood(enum.Enum):
    GOOD = "good"
    BAD = "bad"

class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2

class Flight(BaseModel):
    kind: Literal["flight"] = "flight"
    seats: int = 1

class Hotel(BaseModel):
    kind: Literal["hotel", "hostel"] = "hotel"
    nights: int = 1

class BlackCat(BaseModel):
    pet_type: Literal["cat"] = Field("cat", alias="petType")
    color: Literal["black"] = "black"

class WhiteCat(BaseModel):
    pet_type: Literal["cat"] = Field("cat", alias="petType")
    color: Literal["white"] = "white"

class Dog(BaseModel):
    pet_type: Literal["dog"] = Field("dog", alias="petType")

Cat = Annotated[BlackCat | WhiteCat, Field(discriminator="color")]

class Apple(BaseModel, extra="forbid"):
    ripe: bool = True

class Pear(BaseModel):
    ripe: bool = True
    long: bool = True

def fruit(value):
    is_pear = isinstance(value, Pear) or (isinstance(value, dict) and "long" in value)
    return "pear" if is_pear else "apple"

class Stamp(BaseModel):
    at: datetime

    @field_serializer("at")
    def write(self, at: datetime) -> int:
        return milliseconds(at)

class Route(BaseModel):
    start_city: str = Field(
        validation_alias=AliasChoices("start_city", "startCity"),
        serialization_alias="startCity",
    )
    end_city: str = Field(
        "", validation_alias=AliasChoices(AliasPath("ends", 0), "end_city")
    )

class Camel(BaseModel, alias_generator=to_camel, populate_by_name=True, extra="forbid"):
    first_name: str
    hidden: int = Field(0, exclude=True)

    @computed_field
    def name_length(self) -> int:
        return len(self.first_name)

class Open(BaseModel, extra="allow"):
    __pydantic_extra__: dict[str, int]
    known: int

class Encoded(BaseModel, ser_json_bytes="base64", val_json_bytes="base64"):
    data: bytes

class Seconds(BaseModel, ser_json_timedelta="float"):
    span: timedelta

class Label(BaseModel):
    text: str

    @model_validator(mode="before")
    @classmethod
    def read(cls, value):
        return {"text": value} if isinstance(value, str) else value

    @model_serializer
    def write(self) -> str:
        return self.text

class Page(BaseModel, Generic[T]):
    items: list[T]

class Node(BaseModel):
    children: list["Node"] = []

class Point(NamedTuple):
    x: int
    y: str

class Movie(TypedDict):
    name: str
    year: NotRequired[int]

@dataclasses.dataclass
class Plain:
    on: Annotated[date, Field(alias="onDay")]
    tags: list[str] = dataclasses.field(default_factory=list)

@pydantic.dataclasses.dataclass
class Checked:
    count: PositiveInt

class Tags(RootModel[list[str]]):
    pass

class Shown(BaseModel):
    key: SecretStr

    @field_serializer("key", when_used="json")
    def write(self, key) -> str:
        return key.get_secret_value()

class Defaulted(BaseModel):
    size: TypeAliasType("Size", int | str) = "auto"
    anything: Any = 0

Tree = TypeAliasType("Tree", "list[Tree] | int")
Millis = Annotated[datetime, PlainSerializer(milliseconds)]
def doubled(value, handler) -> str:
    return str(handler(value))

TRUE = {
    "stamp": (Stamp, "{ at: string | number }"),
    "stamps": (list[Millis | None], "(string | number | null)[]"),
    "as_text": (Annotated[int, PlainSerializer(str)], "number | string"),
    "address": (
        Annotated[
            ipaddress.IPv4Address,
            BeforeValidator(lambda it: str(ipaddress.IPv4Address(it))),
            PlainSerializer(int, return_type=int),
        ],
        "string | number",
    ),
    "by_plain": (Annotated[int, PlainValidator(lambda it: len(str(it)) and 1)], "number"),
    "as_float": (Annotated[int, PlainSerializer(float, return_type=float)], "number"),
    "as_bit": (Annotated[bool, PlainSerializer(int, return_type=int)], "boolean | 0 | 1"),
    "unlisted": (int | SkipJsonSchema[None], "number | null"),
    "flags": (enum.IntFlag("Access", "READ WRITE"), "number"),
    "wrapped": (Annotated[int, WrapSerializer(doubled)], "number | string"),
    "sorted": (
        Annotated[set[int], PlainSerializer(lambda s: sorted(s), return_type=list[int])],
        "number[]",
    ),
    "joined": (
        Annotated[
            list[str],
            BeforeValidator(split),
            PlainSerializer(",".join, return_type=str),
        ],
        "string[] | string",
    ),
    "split": (Annotated[list[str], BeforeValidator(split)], "string[]"),
    "after": (Annotated[int, AfterValidator(abs)], "number"),
    "mood_value": (
        Annotated[Mood, PlainSerializer(lambda mood: mood.value, return_type=str)],
        '"good" | "bad"',
    ),
    "as_any": (SerializeAsAny[Checked], "{ count: number }"),
    "label": (Label, "{ text: string } | string"),
    "shown": (Shown, "{ key: string }"),
    "route": (Route, "{ startCity: string; end_city?: string }"),
    "camel": (Camel, "{ firstName: string; hidden?: number; nameLength?: number }"),
    "open": (Open, "{ known: number; [key: string]: number }"),
    "encoded": (Encoded, "{ data: string }"),
    "seconds": (Seconds, "{ span: string | number }"),
    "leg": (
        Annotated[Flight | Hotel, Field(discriminator="kind")],
        '{ kind: "flight"; seats?: number } | { kind: "hotel" | "hostel"; nights?: number }',
    ),
    "pet": (
        Annotated[Cat | Dog, Field(discriminator="pet_type")] | None,
        '{ petType: "cat"; color: "black" } | { petType: "cat"; color: "white" }'
        ' | { petType: "dog" } | null',
    ),
    "fruit": (
        Annotated[
            Annotated[Apple, Tag("apple")] | Annotated[Pear, Tag("pear")],
            Discriminator(fruit),
        ],
        "{ ripe?: boolean } | { ripe?: boolean; long?: boolean }",
    ),
    "either": (list[int] | list[str] | bool, "number[] | string[] | boolean"),
    "page": (Page[Mood], '{ items: ("good" | "bad")[] }'),
    "node": (Node, "{ children?: contract.Node[] }"),
    "tree": (Tree, "contract.Tree[] | number"),
    "point": (Point, "[number, string]"),
    "pair": (tuple[Checked, Mood | None], '[{ count: number }, "good" | "bad" | null]'),
    "nested": (
        tuple[list[tuple[int, bool]], dict[str, Literal["a", 1]]],
        '[[number, boolean][], { [key: string]: "a" | 1 }]',
    ),
    "many": (tuple[float, ...], "number[]"),
    "frozen": (frozenset[str], "string[]"),
    "queue": (collections.deque[int], "number[]"),
    "sequence": (Sequence[date], "string[]"),
    "bounded": (conlist(int, min_length=1, max_length=2), "[number] | [number, number]"),
    "by_number": (dict[int, str], "{ [key: string]: string }"),
    "by_level": (dict[Level, bool], "{ 1?: boolean; 2?: boolean }"),
    "by_mood": (Mapping[Mood, int], "{ good?: number; bad?: number }"),
    "by_word": (dict[Mood | Literal["a"], Checked], '{ [K in "good" | "bad" | "a"]?: contract.Checked }'),
    "defaulted": (Defaulted, "{ size?: number | string; anything?: unknown }"),
    "by_code": (dict[constr(pattern="^[a-z]+$"), int], "{ [key: string]: number }"),
    "counter": (collections.Counter[str], "{ [key: string]: number }"),
    "ordered": (collections.OrderedDict[int, int], "{ [key: string]: number }"),
    "defaults": (collections.defaultdict[str, list[int]], "{ [key: string]: number[] }"),
    "movie": (Movie, "{ name: string; year?: number }"),
    "plain": (Plain, "{ onDay: string; tags?: string[] }"),
    "tags": (Tags, "string[]"),
    "level": (Level, "1 | 2"),
    "literal": (Literal["a", 1, None], '"a" | 1 | null'),
    "new_type": (NewType("UserId", int), "number"),
    "decimal": (Decimal, "number | string"),
    "strict": (StrictInt | StrictBool, "number | boolean"),
    "short": (Annotated[str, StringConstraints(strip_whitespace=True, max_length=3)], "string"),
    "byte_size": (ByteSize, "string | number"),
    "json_value": (dict[str, JsonValue], "{ [key: string]: unknown }"),
    "anything": (Any, "unknown"),
    **{
        name: (kind, "string")
        for name, kind in {
            "aware": AwareDatetime, "time": time, "span": timedelta, "uuid": uuid.UUID,
            "url": AnyUrl, "ip": ipaddress.IPv4Address, "any_ip": IPvAnyAddress,
            "path": pathlib.Path, "bytes": bytes, "base64": Base64Str,
            "regex": re.Pattern, "complex": complex,
        }.items()
    },
}

class Unnamed(BaseModel):
    at: datetime

    @field_serializer("at")
    def write(self, at):
        return milliseconds(at)

class Reshaped(BaseModel):
    count: int

    @model_serializer(mode="wrap")
    def write(self, handler) -> dict[str, Any]:
        return handler(self)

class OneWay(BaseModel):
    city: str = Field(validation_alias=AliasPath("cities", 0))

class Excluded(BaseModel):
    count: int = Field(exclude=True)

class HalfEncoded(BaseModel, ser_json_bytes="base64"):
    data: bytes

class Unset(BaseModel):
    count: int = None

class UnsetClass(BaseModel):
    flight: Flight = None

REFUSED = {
    "unnamed": (Unnamed, "Unnamed.at is written as anything"),
    "reshaped": (Reshaped, "Reshaped.count is written as anything"),
    "one_way": (OneWay, "OneWay reads cities.0 but writes city"),
    "excluded": (Excluded, "Excluded.count is required, but is not written"),
    "half_encoded": (HalfEncoded, "HalfEncoded reads bytes in one encoding"),
    "unset": (Unset, "Unset.count defaults to None"),
    "unset_class": (UnsetClass, "UnsetClass.flight defaults to None"),
    "unread": (
        Annotated[list[str], PlainSerializer(",".join, return_type=str)],
        "value is written as string, which it does not read",
    ),
    "formatted": (
        Annotated[date, PlainSerializer(lambda on: f"{on:%d/%m/%Y}", return_type=str)],
        "as it is written (formatted /value",
    ),
    "by_name": (
        list[Annotated[Mood, PlainSerializer(lambda it: it.name, return_type=str)]],
        "as it is written (by_name /value/0",
    ),
    "secret": (SecretStr, "has a secret"),
    "any_secret": (Secret[int], "has a secret"),
    "json": (Json[list[int]], "has a Json field"),
    "lazy": (Iterable[int], "has an Iterable field"),
    "skipped": (SkipJsonSchema[int], "value is sent, but is kept out"),
    "call": (collections.abc.Callable, "value has no JSON form"),
    "imported": (ImportString, "has an ImportString"),
    "imported_int": (list[ImportString[int]], "has an ImportString"),
    "by_pair": (dict[tuple[int, int], str], "keys cannot be read from text"),
    "by_point": (dict[Point | str, str], "keys cannot be read from text"),
    "by_none": (dict[int | None, str], "keys cannot be read from text"),
}

for name, (kind, _) in (TRUE | REFUSED).items():
    globals()[f"Has_{name}"] = create_model(f"Has_{name}", value=(kind, ...))
"""

MSGSPEC = """
import dataclasses, enum, uuid
from collections.abc import Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, Any, Final, Generic, Literal, NamedTuple, NewType
from typing import NotRequired, TypedDict, TypeVar
from msgspec import UNSET, Meta, Raw, Struct, UnsetType, defstruct, field
T = TypeVar("T")

class Mood(enum.Enum):
    GOOD = "good"
    BAD = "bad"

class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2

class Flight(Struct, tag="flight", tag_field="kind"):
    seats: int = 1

class Hotel(Struct, tag="hotel", tag_field="kind"):
    rooms: dict[int, bool] = {}

class Get(Struct, tag=1, array_like=True):
    key: str

class Put(Struct, tag=2, array_like=True, forbid_unknown_fields=True):
    key: str
    count: int = 0

class Camel(Struct, rename="camel", forbid_unknown_fields=True, omit_defaults=True):
    first_name: str
    last: str = field(default="", name="surname")
    age: int | UnsetType = UNSET

class Page(Struct, Generic[T], frozen=True, kw_only=True):
    items: list[T]

class Node(Struct):
    children: list["Node"] = []

class Point(NamedTuple):
    x: int
    y: str = ""

class Movie(TypedDict):
    name: str
    year: NotRequired[int]

@dataclasses.dataclass
class Plain:
    on: date
    data: bytes = b""

class Unset(Struct):
    mood: Mood = None

class Omitted(Struct, omit_defaults=True):
    count: int = None
    note: str | None = None

TRUE = {
    "leg": (
        Flight | Hotel | None,
        '{ kind: "flight"; seats?: number }'
        ' | { kind: "hotel"; rooms?: { [key: string]: boolean } } | null',
    ),
    "operation": (Get | Put, "[1, string, ...unknown[]] | [2, string, number?]"),
    "camel": (Camel, "{ firstName: string; surname?: string; age?: number }"),
    "page": (Page[Mood], '{ items: ("good" | "bad")[] }'),
    "node": (Node, "{ children?: contract.Node[] }"),
    "point": (Point, "[number, string?]"),
    "pair": (tuple[Plain, Level], "[{ on: string; data?: string }, 1 | 2]"),
    "many": (tuple[float, ...], "number[]"),
    "set": (set[int], "number[]"),
    "sequence": (Sequence[date], "string[]"),
    "either": (int | str | list[dict[int, int]], "number | string | { [key: string]: number }[]"),
    "by_level": (dict[Level, bool], "{ 1?: boolean; 2?: boolean }"),
    "by_mood": (Mapping[Mood, int], "{ good?: number; bad?: number }"),
    "by_code": (dict[Annotated[str, Meta(pattern="^[a-z]+$")], int], "{ [key: string]: number }"),
    "movie": (Movie, "{ name: string; year?: number }"),
    "literal": (Literal["a", 1, None], '"a" | 1 | null'),
    "new_type": (NewType("UserId", int), "number"),
    "flags": (enum.IntFlag("Access", "READ WRITE"), "number"),
    "omitted": (Omitted, "{ count?: number; note?: string | null }"),
    "final": (Final[int], "number"),
    "bounded": (Annotated[int, Meta(gt=0, multiple_of=2, description="Even.")], "number"),
    "anything": (Any, "unknown"),
    **{
        name: (kind, "string")
        for name, kind in {
            "aware": Annotated[datetime, Meta(tz=True)], "time": time, "span": timedelta,
            "uuid": uuid.UUID, "decimal": Decimal, "bytes": bytes, "array": bytearray,
        }.items()
    },
}
REFUSED = {
    "complex": (complex, "complex"),
    "raw": (Raw, "Raw"),
    "unset": (Unset, "Unset.mood defaults to None"),
    "by_pair": (dict[tuple[int, int], str], "keys cannot be read from text"),
    "by_point": (dict[Point, str], "keys cannot be read from text"),
    "by_none": (dict[int | None, str], "keys cannot be read from text"),
    "by_flag": (dict[bool, str], "keys cannot be read from text"),
}

for name, (kind, _) in (TRUE | REFUSED).items():
    globals()[f"Has_{name}"] = defstruct(f"Has_{name}", [("value", kind)])
"""
