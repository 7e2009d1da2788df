# SPDX-License-Identifier: Apache-2.0
---
- name: Publish the results
  hosts: all
  tasks:
    - name: Find them
      become: true
      ansible.builtin.find:
        paths: "{{ internalport_results_dir }}"
        patterns: [result.json, report.html, junit.xml]
        recurse: true
      register: results

    - name: Publish each
      ansible.builtin.include_tasks: tasks/publish-result.yaml
      loop: "{{ results.files | map(attribute='path') }}"
      vars:
        result_url: "internalport/{{ item | dirname | basename }}/{{ item | basename }}"
