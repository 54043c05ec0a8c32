name: CI
on: [push, pull_request]
permissions:
  contents: read
jobs:
  ci:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: .ci/run
  ends:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        include:
          # ONNX 1.24 changed what three of its own cases expect.
          - { python: "3.11", end: oldest, tests: not test_none_is_wrong }
          - { python: "3.14", end: newest }
          # ONNX Runtime has no build for this Python yet.
          - { python: "3.15", end: newest, without: onnxruntime, tests: not bridges.md }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: .ci/ends ${{ matrix.end }} "${{ matrix.without }}" "${{ matrix.tests }}"
