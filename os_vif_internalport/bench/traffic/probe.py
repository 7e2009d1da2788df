# SPDX-License-Identifier: Apache-2.0

"""Send traffic from one endpoint to another, and measure it."""

from collections.abc import Callable
from collections.abc import Iterator
from collections.abc import Sequence
import contextlib
import functools

from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.traffic import connections
from os_vif_internalport.bench.traffic import endpoint
from os_vif_internalport.bench.traffic import iperf3_json
from os_vif_internalport.bench.traffic import ping
from os_vif_internalport.bench.traffic import reading

PORT = 5201
DATAGRAM_BYTES = 32
PINGS_PER_SECOND = 50

# Generous, because an emulated machine's clock races while it awaits I/O.
GRACE_S = 60
_CONNECT_TIMEOUT_MS = 10_000


def measure(
    kind: model.Measure,
    client: endpoint.Endpoint,
    server: endpoint.Endpoint,
    seconds: float,
    port: int = PORT,
) -> float:
    """Return one figure, in the unit of ``kind``, or raise.

    :param seconds: a whole number, at least 1.
    :param port: where iperf3 listens, for both TCP and UDP.
    :raises reading.MeasurementError: naming the cause.
    """
    # iperf3 truncates --time, and takes the 0 that is left as "for ever".
    if seconds < 1 or seconds != int(seconds):
        raise ValueError(f'iperf3 runs for whole seconds, not {seconds:g}')
    try:
        return _PROBES[kind](client, server, int(seconds), port).value
    except endpoint.EndpointError as exc:
        raise reading.MeasurementError(str(exc)) from exc


@contextlib.contextmanager
def listening(server: endpoint.Endpoint, port: int) -> Iterator[None]:
    """Serve one run of iperf3."""
    # No --bind: a server behind a floating IP does not hold its address.
    serve = ('--server', '--one-off', '--forceflush', '--interval=0')
    with server.start(('iperf3', f'--port={port}', *serve)) as listener:
        listener.wait_for('Server listening', GRACE_S)
        yield


def iperf3(
    client: endpoint.Endpoint,
    address: str,
    port: int,
    seconds: int,
    options: Sequence[str],
) -> str:
    """Return the client's JSON. Its exit status is 0 even for a failure."""
    # Where both ends share a CPU, an unthrottled sender of equal priority
    # overruns the receiver's buffer in each time slice, and how much it
    # loses is up to the scheduler. A sender that yields lets the receiver
    # keep up, so the rate follows what a delivered packet costs.
    yields = '--udp' in options and '--reverse' not in options
    is_sized = any(o.startswith(('--bytes', '--blockcount')) for o in options)
    send = (
        *(('nice', '-n', '10') if yields else ()),
        *('iperf3', f'--port={port}', f'--client={address}', '--json'),
        *(() if is_sized else (f'--time={seconds}',)),
        f'--connect-timeout={_CONNECT_TIMEOUT_MS}',
        *options,
    )
    return client.run(send, seconds + GRACE_S).output


def pings(
    client: endpoint.Endpoint,
    address: str,
    count: int,
    per_second: int = PINGS_PER_SECOND,
    options: Sequence[str] = (),
) -> str:
    argv = ('ping', '-n', *options, '-W', '5', '-i', f'{1 / per_second:g}')
    done = client.run(
        (*argv, '-c', str(count), address), 2 * count / per_second + GRACE_S
    )
    if not ping.recognises(done.output):
        raise reading.MeasurementError(
            f'ping exited {done.status}: {done.output.strip()}'
        )
    return done.output


def warm_up(client: endpoint.Endpoint, address: str) -> None:
    """Settle ARP and the switch's flows, which would swamp a mean."""
    ping.parse(pings(client, address, 2))


def _stream(
    options: Sequence[str],
    client: endpoint.Endpoint,
    server: endpoint.Endpoint,
    seconds: int,
    port: int,
) -> reading.Reading:
    with listening(server, port):
        return iperf3_json.parse(
            iperf3(
                client,
                server.address,
                port,
                seconds,
                ('--interval=0', *options),
            )
        )


def _ping(
    client: endpoint.Endpoint,
    server: endpoint.Endpoint,
    seconds: int,
    port: int,
) -> reading.Reading:
    warm_up(client, server.address)
    count = seconds * PINGS_PER_SECOND
    return ping.parse(pings(client, server.address, count, options=['-q']))


_PROBES: dict[model.Measure, Callable[..., reading.Reading]] = {
    model.TCP: functools.partial(_stream, ()),
    model.UDP: functools.partial(
        _stream, ('--udp', '--bitrate=0', f'--length={DATAGRAM_BYTES}')
    ),
    model.PING: _ping,
    model.CONNECTIONS: connections.measure,
}
