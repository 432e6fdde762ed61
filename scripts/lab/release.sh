#!/usr/bin/env bash
# Builds the release that proto/RELEASE names, from the repository's history, for the upgrade tests.
#
#   release.sh DIR   keep the program under DIR, and print its path
#
# It fails if the history lacks that commit, as in a shallow clone or a source archive.
set -euo pipefail
cache=${1:?Usage: release.sh DIR}
mkdir -p "$cache"
cache=$(cd "$cache" && pwd)
cd "$(dirname "$0")/../.."

commit=$(git rev-parse --verify "$(<proto/RELEASE)^{commit}")
program=$cache/trowel-$commit

build() {
  local compiled
  compiled=$(cargo metadata --locked --no-deps --format-version 1 | sed 's/.*"target_directory":"\([^"]*\)".*/\1/')/debug
  work=$(mktemp -d "$cache/build.XXXXXX")
  trap 'rm -rf "$work"' EXIT
  git archive "$commit" | tar -xm -C "$work"

  # Most libraries are the same as today's, and need not be compiled again. They are copied, because
  # in a shared directory Cargo would overwrite today's crates with the release's.
  mkdir -p "$work/target/debug"
  if [[ -d $compiled/deps ]]; then
    tar -C "$compiled" --format posix --exclude '*trowel*' --exclude 'it-*' -c .fingerprint build deps |
      tar -C "$work/target/debug" -x
  fi
  # There are no examples, but asking for them gives the libraries the features that they have in tests.
  CARGO_INCREMENTAL=0 cargo build --locked --manifest-path "$work/Cargo.toml" --target-dir "$work/target" --bins --examples
  mv "$work/target/debug/trowel" "$program"
}

[[ -x $program ]] || build >&2
echo "$program"
