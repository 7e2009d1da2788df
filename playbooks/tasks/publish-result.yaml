# SPDX-License-Identifier: Apache-2.0
---
- name: Fetch the result
  ansible.builtin.fetch:
    src: "{{ item }}"
    dest: "{{ zuul.executor.log_root }}/{{ result_url }}"
    flat: true

- name: Name it as an artifact
  zuul_return:
    data:
      zuul:
        artifacts:
          - name: "{{ item | dirname | basename }}: {{ item | basename }}"
            url: "{{ result_url }}"
