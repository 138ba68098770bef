# shellcheck shell=bash
# What the scripts share. Sourcing it moves to the project's root.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Runs a command as root, keeping the settings that dsec and its tests read.
as_root() {
  if [[ $EUID -eq 0 ]]; then
    "$@"
  else
    sudo --preserve-env=DSEC_HOME,DSEC_SCRATCH,DSEC_NODE_THREADS,DSEC_RUNNER_THREADS,DSEC_HUMANEVAL,DSEC_SWE_BENCH,http_proxy,https_proxy,no_proxy "$@"
  fi
}

is_installed() {
  [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$1" 2>/dev/null) == installed ]]
}

# Installs those of the named packages that are missing.
install_packages() {
  local package missing=()
  for package in "$@"; do
    is_installed "$package" || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "Installing ${missing[*]}" >&2
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --yes --no-install-recommends "${missing[@]}" >/dev/null
}

is_debian_12() { grep -qx 'VERSION_CODENAME=bookworm' /etc/os-release; }

install_build_packages() {
  # Debian 12's default Boost is older than the 1.81 that it also has.
  local boost=''
  if is_debian_12; then boost=1.81; fi
  install_packages g++ cmake ninja-build pkg-config ca-certificates \
    "libboost$boost-dev" "libboost-context$boost-dev" "libboost-json$boost-dev" "libboost-url$boost-dev" \
    libarchive-dev libcli11-dev libcsv-dev libre2-dev libzstd-dev \
    libcurl4-openssl-dev libfmt-dev libfuse3-dev libgit2-dev libseccomp-dev libsqlite3-dev libssl-dev \
    libpugixml-dev libspdlog-dev libtomlplusplus-dev libyaml-cpp-dev nlohmann-json3-dev zlib1g-dev \
    mmdebstrap debian-archive-keyring uidmap qemu-system-x86 qemu-utils kmod e2fsprogs
}

install_test_packages() {
  install_packages libgtest-dev libgmock-dev libbenchmark-dev librapidcheck-dev erofs-utils git \
    buildah skopeo fdisk mtools syslinux syslinux-common util-linux-extra iproute2 python3-yaml \
    libhwloc15 libmunge2 libnuma1
  if is_debian_12; then install_packages libreadline8; else install_packages libreadline8t64; fi
  install_packages python3-httpx python3-pytest python3-jsonschema python3-pip python3-venv \
    python3-setuptools python3-wheel dpkg-dev file openssl curl jq zsh fish
  is_debian_12 || install_packages netavark # A newer buildah does not start without it.
  install_packages chromium cmark-gfm jq python3 # They read what jobs export.
}

install_lint_packages() {
  install_packages clang-format-19 clang-tidy-19 shellcheck mypy
  # Debian 12 has no ruff; conda-forge does.
  PATH=$PATH:$PWD/build/ruff/bin
  command -v ruff >/dev/null ||
    micromamba create --quiet --yes --prefix "$PWD/build/ruff" --channel conda-forge ruff
}

# The servers that tests start. They are unpacked into build/tools, since installing them would start
# them on the host.
fetch_test_servers() {
  [[ -x build/tools/usr/sbin/nginx && -x build/tools/usr/sbin/slurmd-wlm ]] && return
  mkdir -p build/tools
  as_root apt-get update -qq
  (
    cd build/tools
    apt-get download -qq nginx docker-registry \
      munge slurm-client slurm-wlm-basic-plugins slurmctld slurmd 2>/dev/null
    for package in ./*.deb; do dpkg-deb --extract "$package" . && rm "$package"; done
  )
}

# OpenAI's and Anthropic's client libraries, which a test runs in a sandbox of the fixture image.
# A layer does not keep modification times, so their bytecode must not depend on those.
fetch_model_clients() {
  [[ -d build/model-clients ]] && return
  rm -rf build/model-clients.draft
  /usr/bin/python3 -m pip install --quiet --disable-pip-version-check --root-user-action=ignore \
    --no-compile --python-version 3.11 --only-binary :all: --target build/model-clients.draft \
    openai==3.76.1 anthropic==2.25.0
  /usr/bin/python3 -m compileall -qq --invalidation-mode unchecked-hash build/model-clients.draft
  mv build/model-clients.draft build/model-clients
}

# pyarrow, with which a test writes and reads Parquet.
fetch_pyarrow() {
  [[ -d build/pyarrow ]] && return
  rm -rf build/pyarrow.draft
  /usr/bin/python3 -m pip install --quiet --disable-pip-version-check --root-user-action=ignore \
    --no-compile --only-binary :all: --target build/pyarrow.draft pyarrow
  mv build/pyarrow.draft build/pyarrow
}

# E2B's SDKs, and a WebSocket library that tests use on both sides of a sandbox's port. The SDK for
# JavaScript needs a newer Node.js than Debian's, so its test is skipped without micromamba.
fetch_e2b() {
  if [[ ! -d build/e2b/python ]]; then
    rm -rf build/e2b/python.draft
    /usr/bin/python3 -m pip install --quiet --disable-pip-version-check --root-user-action=ignore \
      --no-warn-conflicts --only-binary :all: --target build/e2b/python.draft e2b==2.68.0 websockets==15.0.1
    mv build/e2b/python.draft build/e2b/python
  fi
  if [[ -d build/e2b/node_modules/e2b ]] || ! command -v micromamba >/dev/null; then return; fi
  [[ -x build/e2b/node/bin/node ]] ||
    micromamba create --quiet --yes --prefix "$PWD/build/e2b/node" --channel conda-forge nodejs=24 >/dev/null
  PATH=$PWD/build/e2b/node/bin:$PATH npm install --silent --no-audit --no-fund --no-update-notifier \
    --ignore-scripts --prefix build/e2b e2b@2.62.1
}

# SWE-bench's harness, without the dependencies that dsec does not use. Rows without an eval script
# need the older version, and so does SWE-smith's package.
fetch_swe_bench() {
  [[ -d build/swe-bench-packages ]] && return
  local draft=build/swe-bench-packages.draft
  local install=(/usr/bin/python3 -m pip install --quiet --disable-pip-version-check
    --root-user-action=ignore --no-deps --only-binary :all:)
  rm -rf $draft
  "${install[@]}" --target $draft/5 swebench==5.0.2 unidiff==0.7.5
  "${install[@]}" --target $draft/4 swebench==4.1.0 swesmith==0.0.9 unidiff==0.7.5
  mv $draft build/swe-bench-packages
}

# Configures build/ with these CMake options, and builds everything.
build() {
  cmake -S . -B build -G Ninja --log-level=WARNING "$@" >/dev/null
  cmake --build build --parallel "$(nproc)"
}

# Its list of libraries is that of Debian 12. The result runs on every distribution.
build_static_program() {
  if ! is_debian_12; then
    echo 'Leaving out the static program, which is built only on Debian 12' >&2
    return
  fi
  scripts/static-libraries
  cmake --build build --target dsec-static
}

# Prints the licences of the libraries that the static program contains.
static_program_licences() {
  local library package
  for library in c stdc++ $(grep -o ' -l[a-z][^ )]*' cmake/static_program.cmake | cut -c 4-); do
    dpkg --search "/usr/lib/*/lib$library.so" | cut -d : -f 1
  done | sort --unique | while read -r package; do
    dpkg-query --show --showformat='\n==== ${source:Package} ${source:Version} (from Debian) ====\n\n' "$package"
    cat "/usr/share/doc/$package/copyright"
  done
}

# Adds the static program of the build in $1 to the folder $2, and to the SDK's wheel there. The
# wheel without the program moves to sdk-only.
add_static_packages() {
  local name machine wheel
  name=$("$1/dsec" --version | tr ' ' -)
  machine=$(uname -m)
  wheel=$2/unpacked/$name
  cp "$1/dsec-static" "$2/$name-linux-$machine"
  static_program_licences >"$2/$name-third-party-licences.txt"

  /usr/bin/python3 -m wheel unpack --dest "$2/unpacked" "$2"/*.whl >/dev/null
  mkdir "$2/sdk-only"
  mv "$2"/*.whl "$2/sdk-only"
  # pip puts what is in .data/scripts on the PATH. A static program suits both glibc and musl.
  install -D "$1/dsec-static" "$wheel/$name.data/scripts/dsec"
  cp "$2/$name-third-party-licences.txt" "$wheel/$name.dist-info/"
  sed -i "s/^Tag: .*/Tag: py3-none-manylinux_2_17_$machine\nTag: py3-none-musllinux_1_1_$machine/
    s/^Root-Is-Purelib: .*/Root-Is-Purelib: false/" "$wheel/$name.dist-info/WHEEL"
  /usr/bin/python3 -m wheel pack --dest-dir "$2" "$wheel" >/dev/null
  rm -rf "$2/unpacked"
}

# Leaves the Debian packages, the wheels and any static program of the build in $1 in the folder $2.
make_packages() {
  local out
  mkdir -p "$2"
  out=$(realpath "$2")
  cpack --config "$1/CPackConfig.cmake" -B "$out" >/dev/null
  # setuptools writes beside the sources, so it gets a copy of them.
  cp -r sdk/python "$out/sources"
  /usr/bin/python3 -m pip wheel --quiet --no-cache-dir --no-index --no-deps --no-build-isolation \
    --wheel-dir "$out" "$out/sources"
  rm -rf "$out/sources" "$out/_CPack_Packages" "$1"/install_manifest_*.txt
  if [[ -x $1/dsec-static ]]; then add_static_packages "$1" "$out"; fi
}

# The example's disk holds the guest program, so it is made again when that changes.
make_example_disk() {
  local script=testdata/examples/vm/make-disk.sh installed=build/vm/root/usr/sbin/dsec-guest
  if [[ build/vm/disk.img -nt $installed && build/vm/disk.img -nt $script ]] &&
    cmp --silent build/dsec-guest "$installed"; then
    return
  fi
  as_root "$script"
}

# The images that tests and benchmarks run in. Building them is their only use of the network.
build_fixture() {
  local spec
  make_example_disk
  for spec in python toolbox microvm vm/vm; do
    as_root env DSEC_HOME="$PWD/build/fixture" build/dsec build "testdata/examples/$spec.toml" >/dev/null
  done
}

# HumanEval is not part of the project. DSEC_HUMANEVAL names a copy, if there is one.
find_humaneval() {
  local beside
  for beside in "${DSEC_HUMANEVAL:-}" testdata/examples/humaneval/HumanEval.jsonl.gz ../*/data/HumanEval.jsonl.gz; do
    if [[ -f $beside ]]; then
      DSEC_HUMANEVAL=$(realpath "$beside")
      export DSEC_HUMANEVAL
      return
    fi
  done
}
