# shellcheck shell=bash
# agentrt and bare-runtime as black boxes. Without root, only the tests that start nothing run.

lane_run() { run_pytest tests/integration; }
