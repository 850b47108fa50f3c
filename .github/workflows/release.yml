# Builds the archive and the npm tarball for each platform, tries both, and keeps them with the run.
# It publishes nothing.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  package:
    strategy:
      fail-fast: false
      matrix:
        # A Linux binary needs the glibc that it was built on, or a later one.
        runner: [ubuntu-22.04, ubuntu-22.04-arm, macos-15, macos-15-intel, windows-2022]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - name: Install Rust
        run: rustup toolchain install stable --profile minimal --no-self-update && rustup default stable
      - name: Build the packages
        run: packaging/release
      - name: Try the packages
        run: cargo build --locked --example mock_server && cargo test --locked --test package -- --ignored
      - name: Test what is particular to Windows
        if: runner.os == 'Windows'
        run: cargo test --locked --workspace --test windows && cargo test --locked --workspace --lib private
      - uses: actions/upload-artifact@v4
        with:
          name: mcpwire-${{ runner.os }}-${{ runner.arch }}
          path: target/dist/
          if-no-files-found: error
