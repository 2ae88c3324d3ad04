"""Someone else's Ray: a head with no CPUs, and a second node. It prints its address, then runs each
line of its input as an expression and prints the value."""

import sys

import ray
from ray import serve
from ray._private.node import Node
from ray._private.parameter import RayParams
from tokendraw.ray import local_ray


def deploy_another():
    @serve.deployment(ray_actor_options={"num_cpus": 0})
    def another(request):
        return "still here"

    serve.run(another.bind(), name="another", route_prefix="/another")


if __name__ == "__main__":
    with local_ray(num_cpus=0, log_to_driver=False):
        address = ray.get_runtime_context().gcs_address
        options = RayParams(
            gcs_address=address,
            node_ip_address="127.0.0.1",
            num_cpus=2,
            resources={"TPU": 0},
            object_store_memory=200 << 20,
            dashboard_agent_listen_port=0,
            include_log_monitor=False,
        )
        Node(options, head=False, spawn_reaper=False)
        print(address, flush=True)
        for line in sys.stdin:
            print(eval(line), flush=True)
