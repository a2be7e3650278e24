"""The servers that the stock clients talk to. Each ends with its `with` block."""

import contextlib
import random
import socket
import subprocess
import tempfile
import threading

START_SECONDS = 120


def free_ports(count):
    """The first of `count` free ports in a row, below those that the system hands to clients."""
    while True:
        first = random.randrange(11_000, 31_000)
        with contextlib.suppress(OSError):
            for port in range(first, first + count):
                socket.create_server(("127.0.0.1", port)).close()
            return first


@contextlib.contextmanager
def running(command, ready):
    """Runs `command` on a new data directory, from when it prints a line that starts with `ready`."""
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryFile("w+") as log:
        server = subprocess.Popen(command, cwd=home, stdout=subprocess.PIPE, stderr=log, text=True)
        watchdog = threading.Timer(START_SECONDS, server.kill)
        watchdog.start()
        try:
            is_ready = any(line.startswith(ready) for line in server.stdout)
            watchdog.cancel()
            assert is_ready, f"{command} did not start"
            yield
        except BaseException:
            log.seek(0)
            print(log.read())
            raise
        finally:
            watchdog.cancel()
            server.terminate()
            status = server.wait()
        assert status == 0, f"{command} ended with {status}"


@contextlib.contextmanager
def node(roostdb, *flags):
    port = free_ports(1)
    with running([roostdb, "serve", "--listen", f"127.0.0.1:{port}", *flags], "roostdb is listening"):
        yield port


@contextlib.contextmanager
def cluster(roostdb):
    port = free_ports(3)
    with running([roostdb, "dev", "--port", str(port)], "Ready"):
        yield port
