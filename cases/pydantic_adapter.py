"""Each TypeAdapter of a recursive model is kept.

Symptom: building an adapter per request grows by about 10 kB each time.
Cause: with pydantic 2.5.0 and the pydantic-core that it pins, such an adapter is never collected.
Fix: pydantic 2.5.3.
"""

from typing import List

from pydantic import BaseModel, TypeAdapter


class Owner(BaseModel):
    name: str = ""


class Folder(BaseModel):
    owner: Owner
    folders: List["Folder"]


def step() -> None:
    TypeAdapter(List[Folder]).validate_python([{"owner": {}, "folders": []}])
