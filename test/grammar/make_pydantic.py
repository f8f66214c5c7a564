"""Writes fixtures/pydantic.json: a schema, and a value under it, as pydantic 2 emits them."""

import datetime
import decimal
import enum
import json
import pathlib
from typing import Annotated, Literal, Optional

from pydantic import UUID4, BaseModel, Field


class Size(str, enum.Enum):
    small = "small"
    large = "large"


class Post(BaseModel):
    by: Literal["post"] = "post"
    postcode: str = Field(pattern=r"^[A-Z]{2}\d{1,2}$")


class Pickup(BaseModel):
    by: Literal["pickup"] = "pickup"
    day: datetime.date


class Box(BaseModel):
    size: Size = Field(description="A sibling of $ref.")
    inside: list["Box"] = Field(default=[], max_length=1)


class Order(BaseModel):
    id: UUID4
    delivery: Annotated[Post | Pickup, Field(discriminator="by")]
    box: Box
    price: decimal.Decimal
    place: tuple[float, float]
    counts: dict[Size, Annotated[int, Field(gt=0)]]
    note: Optional[str] = Field(default=None, min_length=1, max_length=40)


order = Order(
    id="123e4567-e89b-42d3-a456-426614174000",
    delivery=Pickup(day="2024-02-29"),
    box=Box(size="large", inside=[Box(size="small")]),
    price="12.50",
    place=(51.5, -0.12),
    counts={"small": 2},
    note="Ring twice, s'il vous plaît",
)
fixture = {"schema": Order.model_json_schema(), "values": [order.model_dump(mode="json")]}
(pathlib.Path(__file__).parent / "fixtures/pydantic.json").write_text(json.dumps(fixture) + "\n")
