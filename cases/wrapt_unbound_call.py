"""Calling a decorated method through its class keeps the instance.

Symptom: objects are never freed once a subclass has called Base.method(self) on a method that wrapt decorates.
Cause: the C version of PartialCallableObjectProxy binds the instance for such a call, and never frees its arguments.
Fix: the proxy has a destructor that releases them.
"""

from typing import Any, Callable, Dict, Tuple

import wrapt


@wrapt.decorator
def traced(wrapped: Callable[..., Any], instance: Any, args: Tuple[Any, ...], kwargs: Dict[str, Any]) -> Any:
    return wrapped(*args, **kwargs)


class Request:
    def __init__(self) -> None:
        self.body = bytearray(1000)

    @traced
    def size(self) -> int:
        return len(self.body)


def step() -> None:
    Request.size(Request())
