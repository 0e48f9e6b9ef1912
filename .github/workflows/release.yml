# A pushed tag makes a release. Started by hand, this builds the same files and publishes nothing.
# docs/deployment.md has the steps, and the variable and secrets for pushing the image.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions: {}

defaults:
  run:
    # Naming it turns on pipefail.
    shell: bash

env:
  # The same as in deploy/Dockerfile.
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  version:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    permissions: { contents: read }
    outputs:
      version: ${{ steps.version.outputs.version }}
    steps:
      - uses: actions/checkout@v6
        with: { persist-credentials: false }
      - name: Compare the tag, Cargo.toml and the chart
        id: version
        run: |
          fail() {
            echo "Cargo.toml has version $version, but $*" >&2
            exit 1
          }
          version=$(awk -F'"' '/^version = / { print $2; exit }' Cargo.toml)
          [ "$GITHUB_REF_TYPE" != tag ] || [ "$GITHUB_REF_NAME" = "v$version" ] || fail "the tag is $GITHUB_REF_NAME"
          for key in version appVersion; do
            grep -qxF "$key: $version" deploy/helm/siding/Chart.yaml || fail "the chart's $key differs"
          done
          echo "version=$version" >>"$GITHUB_OUTPUT"

  linux:
    needs: version
    strategy:
      matrix:
        include:
          - { arch: x86_64, runner: ubuntu-24.04 }
          - { arch: aarch64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    permissions: { contents: read }
    steps:
      - uses: actions/checkout@v6
        with: { persist-credentials: false }
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      # A binary needs a glibc as new as the one it was built with. OpenSSL's build needs perl-core.
      - name: Package with glibc 2.28, which RHEL 8 has
        env:
          BUILDER: quay.io/pypa/manylinux_2_28_${{ matrix.arch }}
        run: |
          docker run --rm -v "$(rustc --print sysroot):/rust:ro" -v "$PWD:/source" -w /source "$BUILDER" \
            bash -c 'dnf install -y -q perl-core && PATH=/rust/bin:$PATH scripts/package dist'
      - uses: actions/upload-artifact@v7
        with:
          name: linux-${{ matrix.arch }}
          path: dist/
          if-no-files-found: error

  macos:
    needs: version
    strategy:
      matrix:
        include:
          - { arch: aarch64, runner: macos-15 }
          - { arch: x86_64, runner: macos-15-intel }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    permissions: { contents: read }
    env:
      # Or the C libraries are built for the runner's own macOS.
      MACOSX_DEPLOYMENT_TARGET: "11.0"
    steps:
      - uses: actions/checkout@v6
        with: { persist-credentials: false }
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: scripts/package dist
      - uses: actions/upload-artifact@v7
        with:
          name: macos-${{ matrix.arch }}
          path: dist/
          if-no-files-found: error

  image:
    needs: version
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    permissions: { contents: read }
    env:
      VERSION: ${{ needs.version.outputs.version }}
    steps:
      - uses: actions/checkout@v6
        with: { persist-credentials: false }
      - name: Build, run and save the image
        run: |
          docker build -f deploy/Dockerfile -t "siding:$VERSION" .
          [ "$(docker run --rm "siding:$VERSION" --version)" = "siding $VERSION" ]
          mkdir dist && cd dist
          file=siding-$VERSION-image-amd64.tar.gz
          docker save "siding:$VERSION" | gzip >"$file"
          sha256sum "$file" >"$file.sha256"
      - uses: actions/upload-artifact@v7
        with: { name: image, path: dist/, if-no-files-found: error }

  chart:
    needs: version
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions: { contents: read }
    env:
      VERSION: ${{ needs.version.outputs.version }}
    steps:
      - uses: actions/checkout@v6
        with: { persist-credentials: false }
      - uses: azure/setup-helm@v5
        with: { version: v4.2.0 }
      - name: Package the chart
        id: chart
        run: |
          helm package deploy/helm/siding --destination dist
          cd dist
          sha256sum "siding-$VERSION.tgz" >"siding-$VERSION.tgz.sha256"
      - uses: actions/upload-artifact@v7
        with: { name: chart, path: dist/, if-no-files-found: error }

  # The one job that can write or has a secret. It runs none of the repository's code.
  publish:
    if: github.event_name == 'push'
    needs: [version, linux, macos, image, chart]
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions: { contents: write }
    env:
      VERSION: ${{ needs.version.outputs.version }}
    steps:
      - uses: actions/download-artifact@v8
        with: { path: dist, merge-multiple: true }
      - run: sha256sum -c ./*.sha256
        working-directory: dist
      - name: Push the image
        if: vars.IMAGE_REPOSITORY != ''
        env:
          IMAGE_REPOSITORY: ${{ vars.IMAGE_REPOSITORY }}
          REGISTRY_USERNAME: ${{ secrets.REGISTRY_USERNAME }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker load -i "dist/siding-$VERSION-image-amd64.tar.gz"
          docker tag "siding:$VERSION" "$IMAGE_REPOSITORY:$VERSION"
          docker login "${IMAGE_REPOSITORY%%/*}" -u "$REGISTRY_USERNAME" --password-stdin <<<"$REGISTRY_PASSWORD"
          docker push "$IMAGE_REPOSITORY:$VERSION"
      - name: Make the GitHub release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: gh release create "v$VERSION" dist/* --verify-tag --title "Siding $VERSION" --generate-notes
