"""A gRPC service that gives each unit its own adapted copy of a model, and its client."""

from serve.client import Client, RemoteUnit
from serve.errors import ServiceError
from serve.stream import Stream

__all__ = ["Client", "RemoteUnit", "ServiceError", "Stream"]
