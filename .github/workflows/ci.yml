name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          # Humble's, Jazzy's and, last, the one that `python3` becomes.
          python-version: |
            3.10
            3.12
            3.13
      - run: .ci/run
