# SPDX-License-Identifier: Apache-2.0

"""Small outputs in each tool's format, with round figures."""

import json

RULE = '- - - - - - - - - - - -\n[ ID] Interval  Transfer  Bitrate'


def iperf3_tcp(mbit_s=80.0, **test):
    def total(rate):
        bit_s = rate * 1e6
        return {'seconds': 2, 'bytes': bit_s / 4, 'bits_per_second': bit_s}

    return {
        'start': {'test_start': {'protocol': 'TCP', **test}},
        'end': {'sum_sent': total(mbit_s + 9), 'sum_received': total(mbit_s)},
    }


def iperf3_udp(sent=1000, lost=200):
    total = {
        'seconds': 2,
        'packets': sent,
        'lost_packets': lost,
        'lost_percent': 100 * lost / sent,
    }
    return {
        'start': {'test_start': {'protocol': 'UDP', 'blksize': 32}},
        'end': {
            'sum': {**total, 'bytes': 32 * sent},
            'sum_received': {**total, 'bytes': 32 * (sent - lost)},
        },
    }


def dump(run):
    return json.dumps(run, indent='\t') + '\n'


def as_stream(run):
    return ''.join(
        json.dumps({'event': event, 'data': data}) + '\n'
        for event, data in run.items()
    )


IPERF3_TCP = f"""\
Connecting to host 192.0.2.2, port 5201
[  5] local 192.0.2.1 port 40000 connected to 192.0.2.2 port 5201
[  5]   0.00-1.00   sec  11.9 MBytes   100 Mbits/sec    0    320 KBytes
{RULE}
[  5]   0.00-2.00   sec  21.5 MBytes  90.0 Mbits/sec    0         sender
[  5]   0.00-2.00   sec  19.1 MBytes  80.0 Mbits/sec              receiver

iperf Done.
"""
IPERF3_UDP = f"""\
Connecting to host 192.0.2.2, port 5201
{RULE}  Jitter  Lost/Total Datagrams
[  5] 0.00-2.00 sec 31.2 KBytes 128 Kbits/sec 0.000 ms 0/1000 (0%) sender
[  5] 0.00-2.00 sec 25.0 KBytes 102 Kbits/sec 0.010 ms 200/1000 (20%) receiver
"""
IPERF2_TCP = """\
Client connecting to 192.0.2.2, TCP port 5001
[  1] local 192.0.2.1 port 40000 connected with 192.0.2.2 port 5001
[  1] 0.0000-1.0000 sec  11.9 MBytes   100 Mbits/sec
[  1] 1.0000-2.0000 sec  7.15 MBytes  60.0 Mbits/sec
[  1] 0.0000-2.0010 sec  19.1 MBytes  80.0 Mbits/sec
"""
IPERF2_PARALLEL = """\
Server listening on TCP port 5001
[  3] local 192.0.2.2 port 5001 connected with 192.0.2.1 port 40000
[  4] local 192.0.2.2 port 5001 connected with 192.0.2.1 port 40001
[  3]  0.0- 2.0 sec  11.9 MBytes  50.0 Mbits/sec
[  4]  0.0- 2.0 sec  7.15 MBytes  30.0 Mbits/sec
[SUM]  0.0- 2.0 sec  19.1 MBytes  80.0 Mbits/sec
"""
IPERF2_UDP = """\
Client connecting to 192.0.2.2, UDP port 5001
[  3] local 192.0.2.1 port 40000 connected with 192.0.2.2 port 5001
[  3]  0.0- 2.0 sec  31.2 KBytes   128 Kbits/sec
[  3] Sent 1000 datagrams
[  3] Server Report:
[  3]  0.0- 2.0 sec  25.0 KBytes   102 Kbits/sec   0.010 ms  200/ 1000 (20%)
"""
IPERF2_CSV = """\
20130901120001,192.0.2.1,40000,192.0.2.2,5001,3,0.0-1.0,12500000,100000000
20130901120002,192.0.2.1,40000,192.0.2.2,5001,3,1.0-2.0,7500000,60000000
20130901120002,192.0.2.1,40000,192.0.2.2,5001,3,0.0-2.0,20000000,80000000
"""
IPERF2_CSV_PARALLEL = """\
20130901120002,192.0.2.1,40000,192.0.2.2,5001,3,0.0-2.0,12500000,50000000
20130901120002,192.0.2.1,40001,192.0.2.2,5001,4,0.0-2.0,7500000,30000000
20130901120002,192.0.2.1,0,192.0.2.2,5001,-1,0.0-2.0,20000000,80000000
"""
IPERF2_CSV_UDP = (
    '20130901120002,192.0.2.1,40000,192.0.2.2,5001,3,0.0-2.0,32000,128000\n'
    '20130901120002,192.0.2.2,5001,192.0.2.1,40000,3,0.0-2.0,25600,102400,'
    '0.010,200,1000,20.000,0\n'
)
PING = """\
PING 192.0.2.2 (192.0.2.2) 56(84) bytes of data.
64 bytes from 192.0.2.2: icmp_seq=1 ttl=64 time=0.100 ms

--- 192.0.2.2 ping statistics ---
4 packets transmitted, 3 received, +1 errors, 25% packet loss, time 3ms
rtt min/avg/max/mdev = 0.100/0.250/0.400/0.122 ms
"""
BUSYBOX_PING = """\
PING 192.0.2.2 (192.0.2.2): 56 data bytes

--- 192.0.2.2 ping statistics ---
2 packets transmitted, 2 packets received, 0% packet loss
round-trip min/avg/max = 0.100/0.250/0.400 ms
"""
FRENCH_PING = """\
--- statistiques ping 192.0.2.2 ---
4 paquets transmis, 3 reçus, 25 % paquets perdus, temps 3005 ms
rtt min/avg/max/mdev = 0,100/0,250/0,400/0,122 ms
"""
BSD_PING6 = """\
PING6(56=40+8+8 bytes) 2001:db8::7 --> 2001:db8::8
3 packets transmitted, 3 packets received, 0.0% packet loss
round-trip min/avg/max/std-dev = 0.100/0.250/0.400/0.122 ms
"""
WINDOWS_PING = """\
Pinging 192.0.2.7 with 32 bytes of data:
Reply from 192.0.2.7: bytes=32 time=10ms TTL=63
Reply from 192.0.2.1: Destination host unreachable.
Reply from 192.0.2.7: bytes=32 time=25ms TTL=63
Reply from 192.0.2.7: bytes=32 time=40ms TTL=63

Ping statistics for 192.0.2.7:
    Packets: Sent = 4, Received = 4, Lost = 0 (0% loss),
Approximate round trip times in milli-seconds:
    Minimum = 10ms, Maximum = 40ms, Average = 25ms
"""
NETPERF_TCP = """\
TCP STREAM TEST from 0.0.0.0 port 0 AF_INET to 192.0.2.7 port 0 AF_INET
bytes  bytes   bytes    secs.    10^6bits/sec

 87380  65536  65536    2.00       80.00
"""
NETPERF_UDP = """\
UDP STREAM TEST from 0.0.0.0 port 0 AF_INET to 192.0.2.7 port 0 AF_INET
bytes   bytes    secs            #      #   10^6bits/sec

212992      32   2.00         1000      0       0.13
212992           2.00          800              0.10
"""
RUSSIAN_PING = """\
Обмен пакетами с 192.0.2.9 по с 32 байтами данных:
Ответ от 192.0.2.9: число байт=32 время=10мс TTL=63
Ответ от 192.0.2.1: Заданный узел недоступен.
Ответ от 192.0.2.9: число байт=32 время=25мс TTL=63
Ответ от 192.0.2.9: число байт=32 время=40мс TTL=63

Статистика Ping для 192.0.2.9:
    Пакетов: отправлено = 4, получено = 4, потеряно = 0
    (0% потерь)
Приблизительное время приема-передачи в мс:
    Минимальное = 10мсек, Максимальное = 40 мсек, Среднее = 25 мсек
"""
JAPANESE_PING = """\
2001:db8::9 に ping を送信しています 32 バイトのデータ:
2001:db8::9 からの応答: 時間 =10ms
要求がタイムアウトしました。
2001:db8::9 からの応答: 時間 =25ms
2001:db8::9 からの応答: 時間 =40ms

2001:db8::9 の ping 統計:
    パケット数: 送信 = 4、受信 = 3、損失 = 1 (25% の損失)、
ラウンド トリップの概算時間 (ミリ秒):
    最小 = 10ms、最大 = 40ms、平均 = 25ms
"""
TURKISH_PING = """\
192.0.2.9 için Ping istatistiği:
    Paket: Giden = 4, Gelen = 3, Kaybolan = 1 (%25 kayıp),
Mili saniye türünden yaklaşık tur süreleri:
    En Az = 10ms, En Çok = 40ms, Ortalama = 25ms
"""
NETPERF_BANNER = 'MIGRATED TCP STREAM TEST from 0.0.0.0 to 192.0.2.7\n'
NETPERF_CSV = f"""\
{NETPERF_BANNER}\
Local Send Throughput,Throughput Units,Throughput
90.00,10^6bits/s,80.00
"""
NETPERF_KEYWORDS = f"""\
{NETPERF_BANNER}\
LOCAL_SEND_THROUGHPUT=90.00
THROUGHPUT=80.00
THROUGHPUT_UNITS=10^6bits/s
"""
NETPERF_COLUMNS = f"""\
{NETPERF_BANNER}\
Local      Throughput Throughput
Send                  Units
Throughput

90.00      80.00      10^6bits/s
"""
NETPERF_CSV_UDP = f"""\
{NETPERF_BANNER.replace('TCP', 'UDP')}\
Elapsed Time (sec),Local Send Size,Local Send Calls,Remote Recv Calls
2.00,32,1000,800
"""
