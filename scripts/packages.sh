#!/usr/bin/env bash
# The Debian and Ubuntu packages that the scripts need, and their installation. Sourced.
# shellcheck disable=SC2034

BUILD_PACKAGES=(gcc make libc6-dev pkg-config libdw-dev libiberty-dev zlib1g-dev libprotobuf-c-dev
    protobuf-c-compiler libjansson-dev libncurses-dev libmicrohttpd-dev libzstd-dev liblzma-dev
    libpcre2-dev libdebuginfod-dev libdeflate-dev libcapstone-dev)

WORKLOAD_PACKAGES=(g++ clang python3 sqlite3 jq valgrind libjemalloc-dev libgoogle-perftools-dev
    golang-go libgc-dev)

# Debian 12 has them all. Where one marked "?" is lacking, the tests that need it fail.
BROWSER_PACKAGES=('chromium?' 'chromium-driver?' 'chromium-sandbox?' python3-selenium)

TEST_PACKAGES=("${BUILD_PACKAGES[@]}" "${WORKLOAD_PACKAGES[@]}" "${BROWSER_PACKAGES[@]}"
    'firefox-esr?' 'clang-format-14?' 'clang-tidy-14?' shellcheck flake8 mypy dpkg-dev groff-base
    libcmocka-dev python3-pytest python3-pytest-xdist 'libclang-rt-dev?'
    libunwind-dev libmimalloc-dev 'google-perftools?' 'coz-profiler?' lld rustc strace systemd tmux procps
    redis-server nginx-light nodejs ruby 'linux-perf?' llvm dwz gfortran xz-utils iproute2
    heaptrack zstd lz4 gdb libc6-dbg python3-dev python3-numpy gunicorn
    musl-tools gcc-aarch64-linux-gnu g++-aarch64-linux-gnu qemu-user)

CORPUS_PACKAGES=(libboost-dev libcurl4-openssl-dev libevent-dev libexpat1-dev libglib2.0-dev libgmp-dev
    libicu-dev libpng-dev libprotobuf-dev protobuf-compiler libyaml-dev rustc gawk git memcached nodejs
    ruby xz-utils)

BENCH_PACKAGES=("${CORPUS_PACKAGES[@]}"
    "${BUILD_PACKAGES[@]}" "${WORKLOAD_PACKAGES[@]}" "${BROWSER_PACKAGES[@]}" heaptrack
    redis-server nginx-light gunicorn postgresql procps)

missing_packages() {
    local word name
    for word; do
        name=${word%\?}
        if dpkg-query -W -f '${Status}\n' "$name" 2>/dev/null | grep -q 'ok installed'; then
            continue
        fi
        if [[ $name == "$word" || $(LC_ALL=C apt-cache policy "$name") == *Candidate:\ [0-9]* ]]; then
            echo "$name"
        fi
    done
}

# Installs those of the named packages that are missing, and says which.
install_packages() {
    local missing as_root=()
    if ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian or Ubuntu; install the equivalents of: $*" >&2
        return
    fi
    [[ $(missing_packages "$@") ]] || return 0
    ((EUID == 0)) || as_root=(sudo)
    echo "Some packages are missing. Updating apt's lists..."
    "${as_root[@]}" apt-get update -qq
    mapfile -t missing < <(missing_packages "$@")
    echo "Installing with apt-get: ${missing[*]}"
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}
