"""HOST:PORT, and whether it stays on this machine."""

from ipaddress import ip_address
from typing import NamedTuple

DEFAULT = "127.0.0.1:50051"


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        host, _, port = text.rpartition(":")
        bracketed = host.startswith("[") and host.endswith("]")
        plain = host and not set(host) & set(":/[] ")
        if not ((bracketed or plain) and port.isdecimal() and int(port) < 2**16):
            raise ValueError(f"{text!r} is not HOST:PORT, such as {DEFAULT} or [::1]:50051")
        return cls(host.strip("[]"), int(port))

    @property
    def is_loopback(self) -> bool:
        """No name is resolved, so any but `localhost` counts as beyond loopback."""
        try:
            return self.host == "localhost" or ip_address(self.host).is_loopback
        except ValueError:
            return False

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
