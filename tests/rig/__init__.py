"""Real processes on loopback, for tests and benchmarks: Redis, workers, the command line, and a faulty network."""

from rig.cluster import Cluster, clean_environment
from rig.redis_server import RedisServer
from rig.relay import Relay
from rig.waiting import free_port, until

__all__ = ["Cluster", "RedisServer", "Relay", "clean_environment", "free_port", "until"]
