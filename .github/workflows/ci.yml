# This workflow has never run on GitHub. It has only been checked with actionlint, so expect to adjust it,
# above all for the runner's disk space and the time limit.
#
# The tests need upstream's CRDs, API descriptions and recordings. Those are not Trowel's to ship, are not in this
# repository, and are published nowhere as one set. Whoever runs this workflow must keep them in a repository of
# their own, laid out as docs/development/testing.md describes, and set:
#
#   TROWEL_TEST_DATA_REPOSITORY   a variable: that repository, as owner/name
#   TROWEL_TEST_DATA_TOKEN        a secret: a token that may read it, if it is private
#   TROWEL_TEST_RUNNER            a variable: the label of a runner with cgroup v1, which the tier of real pods needs.
#                                 GitHub's own runners have cgroup v2
#
# Until then the `test` job fails, because CI may leave no check out. GitHub gives no secrets to a pull request
# from a fork, so with a private repository the job fails for those too.
name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    # An advisory can appear while the code stands still.
    - cron: "17 5 * * 1"

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    if: github.event_name != 'schedule'
    runs-on: ${{ vars.TROWEL_TEST_RUNNER || 'ubuntu-24.04' }}
    # Nothing is cached, so each run builds and installs everything.
    timeout-minutes: 180
    container:
      # The real OpenStack and the container runtime come from Debian 12's packages.
      image: rust:1.95-bookworm
      # The tests kill servers and wait for them to go, which needs an init process that reaps orphans. The kubelet
      # needs privileges.
      options: --init --privileged
    steps:
      - name: Check that upstream's files have a source
        if: vars.TROWEL_TEST_DATA_REPOSITORY == ''
        run: |
          echo "::error::Set the variable TROWEL_TEST_DATA_REPOSITORY. See the top of .github/workflows/ci.yml."
          exit 1

      - uses: actions/checkout@v4
        with:
          # The upgrade tests and `buf breaking` need the commit that proto/RELEASE names.
          fetch-depth: 0
          persist-credentials: false

      - name: Fetch upstream's files
        uses: actions/checkout@v4
        with:
          repository: ${{ vars.TROWEL_TEST_DATA_REPOSITORY }}
          token: ${{ secrets.TROWEL_TEST_DATA_TOKEN || github.token }}
          path: upstream-data
          persist-credentials: false

      # .ci/run installs the linters, Go and Kubernetes with it.
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          micromamba-binary-path: /usr/local/bin/micromamba

      - name: Prepare the container
        run: |
          rustup component add clippy rustfmt
          # The checkout belongs to the runner's user, and git would refuse to read it as root.
          git config --global --add safe.directory "$GITHUB_WORKSPACE"

      - name: Lint and test
        run: TROWEL_TEST_DATA="$GITHUB_WORKSPACE/upstream-data" .ci/run

  # Not part of .ci/run, because it downloads RustSec's database and can begin to fail without any change of ours.
  advisories:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none

      - name: Check the Rust dependencies for advisories
        run: |
          micromamba create -q -y -p "$RUNNER_TEMP/tools" -c conda-forge cargo-deny=0.19 rust=1.95
          PATH="$RUNNER_TEMP/tools/bin:$PATH" cargo deny --locked check advisories
