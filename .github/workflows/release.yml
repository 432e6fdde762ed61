# This workflow has never run on GitHub. It has only been checked with actionlint.
#
# It attaches the files of scripts/release to a draft release, and pushes no image. Set the variable
# TROWEL_IMAGE_REPOSITORY to where you will push that, since the registration names it.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    container:
      # As in the Dockerfile. The program needs the C library of the machine that builds it, or a newer one.
      image: rust:1.95-bookworm
      # buildah makes namespaces.
      options: --privileged
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          micromamba-binary-path: /usr/local/bin/micromamba

      # The checkout belongs to the runner's user, and git would refuse to read it as root.
      - name: Prepare the container
        run: git config --global --add safe.directory "$GITHUB_WORKSPACE"

      - name: Make the release
        env:
          TROWEL_TAG: ${{ github.ref_name }}
          TROWEL_IMAGE_REPOSITORY: ${{ vars.TROWEL_IMAGE_REPOSITORY }}
        run: scripts/release dist

      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: dist

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: release
          path: dist

      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes "See CHANGELOG.md." dist/*
