# Builds the binaries, the wheels and the image. A tag also pushes the image, and drafts a release with the files.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  binary:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - uses: actions/setup-python@v6
        with: { python-version: "3.11" }
      # On Linux it builds in a container with an old glibc, so that the binary runs on most distributions.
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          manylinux: "2_28"
          rust-toolchain: "1.95.0"
          args: --release --out wheels
      - name: Install the wheel, and ask a question
        run: |
          python -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install wheels/*.whl
          "$RUNNER_TEMP/venv/bin/python" -c 'import sluice_rag'
          "$RUNNER_TEMP/venv/bin/sluice" ask 'Where is a DNS answer cached?' --local src
      - name: Pack the same binary
        env: { TARGET: "${{ matrix.target }}" }
        run: |
          mkdir dist
          cp wheels/*.whl dist
          cp "$RUNNER_TEMP/venv/bin/sluice" .
          tar -czf "dist/sluice-$TARGET.tar.gz" sluice LICENSE README.md
      - uses: actions/upload-artifact@v4
        with: { name: "${{ matrix.target }}", path: dist }

  image:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, arch: amd64 }
          - { runner: ubuntu-24.04-arm, arch: arm64 }
    runs-on: ${{ matrix.runner }}
    permissions: { contents: read, packages: write }
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - run: docker build --tag sluice .
      - name: Ask a question
        run: docker run --rm --volume "$PWD/src:/src:ro" sluice ask 'Where is a DNS answer cached?' --local /src
      - name: Push it
        if: github.ref_type == 'tag'
        env: { TOKEN: "${{ github.token }}", ARCH: "${{ matrix.arch }}" }
        run: |
          image="ghcr.io/${GITHUB_REPOSITORY,,}:$GITHUB_REF_NAME-$ARCH"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker tag sluice "$image"
          docker push "$image"

  draft:
    if: github.ref_type == 'tag'
    needs: [binary, image]
    runs-on: ubuntu-24.04
    permissions: { contents: write, packages: write }
    env: { GH_TOKEN: "${{ github.token }}" }
    steps:
      - uses: actions/download-artifact@v5
        with: { path: dist, merge-multiple: true }
      - name: Give both images one tag
        run: |
          image="ghcr.io/${GITHUB_REPOSITORY,,}:$GITHUB_REF_NAME"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
      - name: Draft the release
        working-directory: dist
        run: |
          sha256sum ./*.whl ./*.tar.gz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" ./* --repo "$GITHUB_REPOSITORY" --draft --verify-tag --title "$GITHUB_REF_NAME"
