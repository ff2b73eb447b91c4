"""ByteSize of an unset submessage leaks.

Symptom: each call takes 80 bytes more.
Cause: the upb back end, the default from protobuf 4.21.0, checks such a message for missing required fields,
and never frees the list that it allocates for them, even if that is empty.
Fix: protobuf 4.24.3.
"""

from google.protobuf.api_pb2 import Api

api = Api()


def step() -> None:
    api.source_context.ByteSize()
