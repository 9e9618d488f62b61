#!/usr/bin/env bash
# The Debian and Ubuntu packages that the scripts need, and their installation. Sourced.
# shellcheck disable=SC2034

BUILD_PACKAGES=(gcc make libc6-dev pkg-config libdw-dev libiberty-dev zlib1g-dev libprotobuf-c-dev
    protobuf-c-compiler libjansson-dev libncurses-dev libmicrohttpd-dev)

WORKLOAD_PACKAGES=(g++ clang python3 sqlite3 jq valgrind libjemalloc-dev libgoogle-perftools-dev
    golang-go)

TEST_PACKAGES=("${BUILD_PACKAGES[@]}" "${WORKLOAD_PACKAGES[@]}"
    clang-format clang-tidy shellcheck flake8 mypy
    libcmocka-dev python3-pytest python3-pytest-xdist libclang-rt-dev
    libunwind-dev libmimalloc2.0 google-perftools coz-profiler lld rustc strace tmux procps dpkg-dev groff-base
    redis-server nginx-light nodejs linux-perf
    chromium chromium-driver python3-selenium
    gcc-aarch64-linux-gnu g++-aarch64-linux-gnu qemu-user)

BENCH_PACKAGES=("${BUILD_PACKAGES[@]}" "${WORKLOAD_PACKAGES[@]}" heaptrack
    chromium chromium-driver python3-selenium)

# Installs those of the named packages that are missing, and says which.
install_packages() {
    local package missing=() as_root=()
    if ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian or Ubuntu; install the equivalents of: $*" >&2
        return
    fi
    for package; do
        dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed' ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "Installing with apt-get: ${missing[*]}"
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}
