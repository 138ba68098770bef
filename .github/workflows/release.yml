# Builds the static program, the wheels and the Debian packages for a tag such as v1.2.3, and
# attaches them to a draft of its release.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  build:
    runs-on: ubuntu-latest
    container: debian:12
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Build the packages
        run: scripts/package
      - name: Check the version against the tag
        run: test -x "build/packages/dsec-${GITHUB_REF_NAME#v}-linux-x86_64"
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: build/packages
  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: packages
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          mv sdk-only/* . && rmdir sdk-only
          sha256sum -- * > "$RUNNER_TEMP/SHA256SUMS"
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --verify-tag \
            --notes "CHANGELOG.md lists the changes and the upgrade steps." ./* "$RUNNER_TEMP/SHA256SUMS"
