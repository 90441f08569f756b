import json
import socket

from meltwatch.service.ipc.parent_connection import MAX_BACKLOG_BYTES, ParentConnection


def test_full_backlog_drops_whole_messages_without_blocking():
    service, child = socket.socketpair()
    connection = ParentConnection(child.detach())
    for number in range(2000):
        connection.send_message([number, "x" * 10_000])
    service.setblocking(False)
    received = bytearray()
    with service, connection.socket:
        while True:
            connection.flush_backlog()
            try:
                received += service.recv(2**20)
            except BlockingIOError:
                break
    numbers = [json.loads(line)[0] for line in received.splitlines()]
    assert numbers == list(range(len(numbers)))
    assert MAX_BACKLOG_BYTES <= len(received) < 2 * MAX_BACKLOG_BYTES
