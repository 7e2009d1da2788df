---
default_branch: main
