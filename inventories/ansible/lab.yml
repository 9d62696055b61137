# The lab of ../lab.py, as Ansible's YAML. `provision plan inventories/ansible/lab.yml --offline` shows its plan.
workstations:
  vars:
    provision_os: debian-13
    provision_gpu: RTX 3090
    provision_framework: pytorch
  hosts:
    ws-[01:02]:
    ws-03:
      provision_os: fedora-44
      provision_gpu: RTX 4090
      provision_framework: [tensorflow, jax]
      provision_toolkit: true
      ansible_become_password: "{{ lookup('env', 'LAB_SUDO_PASSWORD') }}"

servers:
  hosts:
    train-01:
      ansible_host: train-01.lab.example
      ansible_user: admin
      provision_os: ubuntu-24.04
      provision_gpu: A100
      provision_containers: true
      provision_framework:
        - pytorch: {version: "2.10", packages: [torchvision, transformers]}
        - pytorch: {version: "2.5", name: pytorch-paper, python: "3.11"}
        - jax
    old-01:
      provision_os: debian-12
      provision_gpu: GTX 1080 Ti
      provision_framework:
        tensorflow: {python: "3.11"}
    # It has no provision_* variable, so provision leaves it alone.
    files-01:

microscopes:
  hosts:
    win-01:
      ansible_connection: winrm
      ansible_user: admin
      ansible_password: "{{ lookup('env', 'LAB_WINRM_PASSWORD') }}"
      ansible_winrm_transport: ntlm
      provision_os: windows-11
      provision_gpu: RTX 4090
      provision_framework: pytorch

cloud:
  hosts:
    cloud-01:
      provision_os: ubuntu-24.04
      provision_gpu: H100
      provision_driver: existing
      provision_framework:
        pytorch: {interpreter: /opt/pytorch/bin/python}
