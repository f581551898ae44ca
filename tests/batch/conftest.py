"""A local Ray cluster on the loopback interface."""

import pytest


@pytest.fixture(scope="module")
def ray_environment(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    # Without this file, a head node asks the cloud metadata services where it is running.
    (home / "ray_bootstrap_config.yaml").write_text("{}", encoding="utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Loopback only, on any system.
        from ray._private.services import ray_constants

        assert not ray_constants.ENABLE_RAY_CLUSTER, "Ray was imported before its environment"
        yield


@pytest.fixture(scope="module")
def cluster(ray_environment):
    from ray.cluster_utils import Cluster

    node = {"num_gpus": 0, "object_store_memory": 100_000_000, "node_ip_address": "127.0.0.1"}
    health_check_config = {"health_check_period_ms": 500, "health_check_initial_delay_ms": 0}
    cluster = Cluster()
    try:
        cluster.add_node(
            num_cpus=0,
            include_dashboard=False,
            no_monitor=True,
            _system_config=health_check_config,
            **node,
        )
        for _ in range(2):
            cluster.add_node(num_cpus=1, **node)
        yield cluster
    finally:
        cluster.shutdown()
