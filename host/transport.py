"""The transport's driver."""

import ipaddress
import re
from dataclasses import dataclass

from ..defs.errors import DeviceError, InputError
from ..defs.registers import check_fits
from ..defs.swift.events import ONE_PACKET
from ..defs.transport.registers import Op, transport_registers
from ..defs.transport.settings import MIN_MTU, TransportSettings
from .bus import Bus
from .driver import Driver

__all__ = ["Peer", "TransportDriver"]

_PATIENCE_READS = 10_000


@dataclass(frozen=True, kw_only=True)
class Peer:
    """The far end of a connection. There is no handshake: the two drivers must agree on this."""

    mac: str
    """Of the next hop."""
    ip: str
    connection: int
    """The number under which the peer opens it."""
    incarnation: int
    """The same at both ends, and different from that of any packet still in the network."""
    send_psn: int = 0
    """Our first PSN, which is the peer's ``receive_psn``."""
    receive_psn: int = 0


class TransportDriver(Driver):
    """Opens and closes connections. Messages and buffers go by the core's streams."""

    def __init__(self, bus: Bus) -> None:
        super().__init__(bus, transport_registers(TransportSettings()))
        self.connections = self.read("connections")
        self.largest_mtu = self.read("mtu")
        self._incarnations: dict[int, int] = {}

    def configure(self, settings: TransportSettings) -> None:
        """Apply the settings that are registers."""
        for name, value in settings.tuning().items():
            self.write(name, value)

    def set_addresses(self, mac: str, *ips: str) -> None:
        """Our MAC address, and an IPv4 address, an IPv6 one or both."""
        values = {"mac": _mac(mac)} | {f"ipv{ip.version}": int(ip) for ip in map(_ip, ips)}
        for name, value in values.items():
            self.write(name, value)

    def open(
        self,
        connection: int,
        peer: Peer,
        *,
        mtu: int = 0,
        cwnd: float = 0,
        label: int | None = None,
    ) -> None:
        """Start a connection afresh; what it still held completes as ``CLOSED``.

        ``mtu`` is the payload of a full packet and ``cwnd`` the first window; 0 leaves them to the
        core and its congestion control. ``label`` picks the path, by default from ``connection``.
        """
        mtu, ip = mtu or self.largest_mtu, _ip(peer.ip)
        if mtu & (mtu - 1) or not MIN_MTU <= mtu <= self.largest_mtu:
            raise InputError(
                f"mtu = {mtu}: must be a power of two from {MIN_MTU} to {self.largest_mtu}"
            )
        if not 0 <= cwnd < 4096:
            raise InputError(f"cwnd = {cwnd}: must be from 0 to 4095 packets")
        if self._incarnations.get(connection) == peer.incarnation:
            raise InputError(
                f"connection {connection} was last opened with incarnation {peer.incarnation}: "
                "give both ends a new one, or packets of its earlier life pass for new ones"
            )
        if not self.read(f"ipv{ip.version}"):
            raise InputError(f"peer {ip}: give the core an IPv{ip.version} address first")
        values = {
            "peer_ip": int(ip),
            "peer_mac": _mac(peer.mac),
            "peer_connection": peer.connection,
            "send_psn": peer.send_psn,
            "receive_psn": peer.receive_psn,
            "first_cwnd": round(cwnd * ONE_PACKET),
            "label": connection + 1 if label is None else label,
            "options": self.registers["options"].pack(
                incarnation=peer.incarnation,
                mtu=(mtu // MIN_MTU).bit_length() - 1,
                ipv6=ip.version == 6,
            ),
        }
        for name, value in values.items():
            check_fits(name, value, self.registers[name].width)
        self._await_core()
        for name, value in values.items():
            self.write(name, value)
        self._command(connection, Op.OPEN)
        self._incarnations[connection] = peer.incarnation

    def close(self, connection: int) -> None:
        """Messages and buffers that have not completed do so as ``CLOSED``."""
        self._command(connection, Op.CLOSE)

    def query(self, connection: int) -> dict[str, dict[str, int]]:
        """The state of a connection's ``sender`` and ``receiver``."""
        self._command(connection, Op.QUERY)
        return {half: self.read_fields(half) for half in ("sender", "receiver")}

    def _command(self, connection: int, op: Op) -> None:
        if not 0 <= connection < self.connections:
            raise InputError(
                f"connection {connection}: this core has connections 0 to {self.connections - 1}"
            )
        self._await_core()
        self.write("command", connection=connection, op=op)
        self._await_core()

    def _await_core(self) -> None:
        if all(self.read("busy") for _ in range(_PATIENCE_READS)):
            raise DeviceError(
                "the transport stays busy: check that m_received, m_event, m_descriptor and "
                "memory writes are being taken"
            )


def _mac(text: str) -> int:
    if not re.fullmatch(r"[0-9a-f]{2}([:-][0-9a-f]{2}){5}", text.strip(), re.IGNORECASE):
        raise InputError(f"{text!r} is not a MAC address such as 02:00:00:00:00:01")
    return int(re.sub("[:-]", "", text), 16)


def _ip(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    try:
        return ipaddress.ip_address(text.strip())
    except ValueError:
        raise InputError(f"{text!r} is not an IPv4 or IPv6 address") from None
