# The state that provision converges. Where a module would loop over packages, one command does instead.
- name: Debian's NVIDIA driver and PyTorch
  hosts: all
  become: true
  tasks:
    - name: Write the drop-in files
      ansible.builtin.copy:
        dest: "{{ item.path }}"
        content: "{{ item.text }}"
        mode: "0{{ item.mode }}"
      loop: "{{ wanted.files }}"
      loop_control:
        label: "{{ item.path }}"
      notify: Refresh the package index

    - name: Take up new package sources
      ansible.builtin.meta: flush_handlers

    - name: Install the driver and the kernel headers
      ansible.builtin.apt:
        name: "{{ wanted.packages }}"
        install_recommends: false

    - name: Read the holds, and each kernel's module and initramfs
      ansible.builtin.shell: "{{ lookup('ansible.builtin.file', 'probe.sh') }}"
      register: probe
      check_mode: false
      changed_when: wanted.held is not subset(probe.stdout_lines) or 'stale-kernel' in probe.stdout_lines

    - name: Hold the driver's packages
      ansible.builtin.command: apt-mark hold {{ wanted.held | join(' ') }}
      when: wanted.held is not subset(probe.stdout_lines)

    - name: Build the modules and the initramfs
      ansible.builtin.shell: ls /lib/modules | xargs -n 1 dkms autoinstall -k && update-initramfs -u -k all
      when: "'stale-kernel' in probe.stdout_lines"

    - name: Enable the services
      ansible.builtin.systemd_service:
        name: "{{ item }}"
        enabled: true
      loop: "{{ wanted.services }}"

    - name: Install uv
      ansible.builtin.copy:
        src: "{{ uv_source }}"
        dest: "{{ wanted.uv }}"
        mode: "0755"
        force: false

    - name: Build the environment
      ansible.builtin.shell: |
        {% if not ansible_check_mode %}
        {{ wanted.uv }} venv --allow-existing --python {{ wanted.python }} {{ wanted.environment }} &&
        {% endif %}
        {{ wanted.uv }} pip install {{ '--dry-run' if ansible_check_mode else '--compile-bytecode' }} \
          --default-index {{ index | quote }} --python {{ wanted.environment }} \
          {{ wanted.requirements | map('quote') | join(' ') }}
      register: built
      check_mode: false
      changed_when: built.stderr is search('Would install|Installed')

  handlers:
    - name: Refresh the package index
      ansible.builtin.apt:
        update_cache: true
      when: not ansible_check_mode
