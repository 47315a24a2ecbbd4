# This workflow has been checked with actionlint, and has never run.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          # manylinux does not allow linking ALSA, so these have no microphone.
          - os: ubuntu-24.04
            container: quay.io/pypa/manylinux_2_28_x86_64
          - os: ubuntu-24.04-arm
            container: quay.io/pypa/manylinux_2_28_aarch64
          - os: macos-15
            flags: --features microphone
          - os: windows-2025
            flags: --features microphone
    runs-on: ${{ matrix.os }}
    container: ${{ matrix.container }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - if: ${{ !matrix.container }}
        uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - if: ${{ matrix.container }}
        run: echo /opt/python/cp311-cp311/bin >>"$GITHUB_PATH"
      - uses: dtolnay/rust-toolchain@master
        with:
          toolchain: "1.100"
      - run: scripts/release ${{ matrix.flags }}
      - name: Transcribe with the wheel
        run: |
          python -m pip install target/dist/*.whl
          transcribe-cli -m openai/whisper-tiny samples/harbour.wav | grep -i "morning train"
      - uses: actions/upload-artifact@v5
        with:
          name: ${{ matrix.os }}
          path: |
            target/dist/*.whl
            target/dist/*.tar.gz

  draft:
    if: ${{ github.ref_type == 'tag' }}
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v6
        with:
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --draft --repo "$GITHUB_REPOSITORY" ./*.whl ./*.tar.gz
        env:
          GH_TOKEN: ${{ github.token }}
