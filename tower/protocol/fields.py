"""The constrained types of request arguments. Only the type checker and the server import this module."""

from typing import Annotated, Literal

from pydantic import Field

Count = Annotated[int, Field(ge=0, lt=2**62)]
RecentCount = Annotated[int, Field(ge=0, le=1000)]
PageSize = Annotated[int, Field(ge=0, le=100_000)]
Buckets = Annotated[int, Field(ge=1, le=10_000)]
Dollars = Annotated[float, Field(ge=0, le=1_000_000)]
Cap = Annotated[float, Field(ge=0.01, le=1_000_000)]
Intensity = Annotated[float, Field(gt=0)]
Priority = Annotated[int, Field(gt=-(10**9), lt=10**9)]
Prefixes = Annotated[list[str], Field(max_length=500)]
ItineraryIds = Annotated[list[str], Field(max_length=100)]
Texts = Annotated[list[str], Field(fail_fast=True)]
Attendance = Literal["attended", "unattended"]
LabelName = Literal["public", "internal", "private"]
