"""An ordinary pyinfra inventory. Group data and group_data/ work as usual."""

workstations = (
    [("ws-01", {"provision_gpu": "RTX 3090"}), ("ws-02", {"provision_gpu": "RTX 4090"})],
    {"provision_framework": "pytorch"},
)
servers = [("train-01", {"provision_framework": ["pytorch==2.10", "jax"], "provision_toolkit": True})]
