# SPDX-License-Identifier: Apache-2.0

"""Send traffic from one endpoint to another, and measure it."""

from os_vif_internalport.bench.results import model
from os_vif_internalport.bench.scenario import testbed
from os_vif_internalport.bench.traffic import connections
from os_vif_internalport.bench.traffic import iperf3_json
from os_vif_internalport.bench.traffic import ping
from os_vif_internalport.bench.traffic import reading

PORT = 5201
DATAGRAM_BYTES = 32
PINGS_PER_SECOND = 50

# Generous, because an emulated machine's clock races while it awaits I/O.
_GRACE_S = 60
_CONNECT_TIMEOUT_MS = 10_000


def measure(
    kind: model.Measure,
    client: testbed.Endpoint,
    server: testbed.Endpoint,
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
    except testbed.EndpointError as exc:
        raise reading.MeasurementError(str(exc)) from exc


def _tcp(
    client: testbed.Endpoint, server: testbed.Endpoint, seconds: int, port: int
) -> reading.Reading:
    return _iperf3(client, server, seconds, port)


def _udp(
    client: testbed.Endpoint, server: testbed.Endpoint, seconds: int, port: int
) -> reading.Reading:
    # Where both ends share a CPU, an unthrottled sender of equal priority
    # overruns the receiver's buffer in each time slice, and how much it
    # loses is up to the scheduler. A sender that yields lets the receiver
    # keep up, so the rate follows what a delivered packet costs.
    return _iperf3(
        client,
        server,
        seconds,
        port,
        options=('--udp', '--bitrate=0', f'--length={DATAGRAM_BYTES}'),
        wrapper=('nice', '-n', '10'),
    )


def _iperf3(
    client: testbed.Endpoint,
    server: testbed.Endpoint,
    seconds: int,
    port: int,
    options: tuple[str, ...] = (),
    wrapper: tuple[str, ...] = (),
) -> reading.Reading:
    iperf3 = ('iperf3', f'--port={port}', '--interval=0')
    # No --bind: a server behind a floating IP does not hold its address.
    serve = (*iperf3, '--server', '--one-off', '--forceflush')
    send = (
        *wrapper,
        *iperf3,
        f'--client={server.address}',
        f'--time={seconds}',
        f'--connect-timeout={_CONNECT_TIMEOUT_MS}',
        '--json',
        *options,
    )
    with server.start(serve) as listener:
        listener.wait_for('Server listening', _GRACE_S)
        # The exit status says nothing: with --json, failures exit 0 too.
        return iperf3_json.parse(client.run(send, seconds + _GRACE_S).output)


def _ping(
    client: testbed.Endpoint, server: testbed.Endpoint, seconds: int, port: int
) -> reading.Reading:
    def send(count: int) -> reading.Reading:
        argv = ('ping', '-nq', '-W', '5', '-i', f'{1 / PINGS_PER_SECOND:g}')
        done = client.run(
            (*argv, '-c', str(count), server.address), seconds + _GRACE_S
        )
        if not ping.recognises(done.output):
            raise reading.MeasurementError(
                f'ping exited {done.status}: {done.output.strip()}'
            )
        return ping.parse(done.output)

    # The first packets wait for ARP and for the switch to install a flow,
    # which takes long enough to swamp the mean.
    send(2)
    return send(seconds * PINGS_PER_SECOND)


_PROBES = {
    model.TCP: _tcp,
    model.UDP: _udp,
    model.PING: _ping,
    model.CONNECTIONS: connections.measure,
}
