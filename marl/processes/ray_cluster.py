"""Starts or joins Ray."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch

from marl.errors import MarlError, fold, missing_extra
from marl.processes.resources import usable_cores

_SECONDS_TO_ANSWER = 5
_LOOPBACK = ("127.0.0.1", "localhost", "::1")


@contextmanager
def connected(address: str | None) -> Iterator[int | None]:
    """Connect to Ray at `local`, `auto` or `HOST:PORT` for the block, and give its CPU count; None with no address.

    A connection that the program has already made is used, and left open.
    """
    if address is None:
        yield None
        return
    if not find_spec("ray"):
        raise missing_extra("--ray", "ray")
    import ray

    with ExitStack() as undo:
        if not ray.is_initialized():
            _connect(fold(address) if fold(address) in ("local", "auto") else address.strip(), undo)
        cpus = int(ray.cluster_resources().get("CPU", 0))
        if not cpus:
            raise MarlError(f"the Ray cluster at {address} has no CPUs. Start its worker nodes first.")
        yield cpus


@contextmanager
def loopback_only() -> Iterator[None]:
    """Ray processes that are started within the block listen on loopback, and call no other address."""
    from ray._private import node, ray_constants

    # Despite its name, the second keeps Ray on loopback on every system.
    variables = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    with (
        patch.dict(os.environ, variables),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        # Even with no dashboard and no usage reports, this server asks cloud metadata services where it is running.
        patch.object(node.Node, "start_api_server"),
    ):
        yield


def _connect(address: str, undo: ExitStack) -> None:
    import ray

    options: dict[str, Any] = {"num_cpus": usable_cores(), "include_dashboard": False} if address == "local" else {}
    if address == "local" or (address != "auto" and _answering_host(address) in _LOOPBACK):
        undo.enter_context(loopback_only())
    undo.callback(ray.shutdown)
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise MarlError(f"cannot {'start Ray' if options else f'join Ray at {address}'}: {error}") from None


def _answering_host(address: str) -> str:
    """The host of `address`, once it has accepted a connection. Ray itself would retry a dead one for minutes."""
    host, _, port = address.rpartition(":")
    if not (host and port.isdigit() and int(port) < 2**16) or "/" in host:
        raise MarlError(f"--ray takes local, auto, or the HOST:PORT of a cluster's head, and got '{address}'.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _SECONDS_TO_ANSWER).close()
    except OSError as error:
        raise MarlError(f"no Ray cluster answers at {address}: {error.strerror or error}.") from None
    return host.strip("[]")
