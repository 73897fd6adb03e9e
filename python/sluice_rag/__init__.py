"""A client of the Sluice service. The `sluice` command comes with this package."""

from ._client import AsyncClient, Client
from ._protocol import PartialWarning, SluiceError

__all__ = ["AsyncClient", "Client", "PartialWarning", "SluiceError"]
