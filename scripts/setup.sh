#!/bin/sh
# Installs the system packages that are missing for some purposes, on Debian and Ubuntu. Elsewhere
# it names them.
#
# usage: setup.sh [build] [python] [test] [rtl] [lint] [fuzz] [synth]
set -eu

missing=""

has_command() { command -v "$1" >/dev/null 2>&1; }
has_library() { has_command pkg-config && pkg-config --exists "$1"; }
has_file() { [ -e "$1" ]; }
has_venv() { python3 -c 'import ensurepip, venv' 2>/dev/null; }
has_browser() { has_command chromium || ! grep -qx ID=debian /etc/os-release; } # a snap on Ubuntu
has_cross_libc() { echo '#include <stdio.h>' | "$1" -E - >/dev/null 2>&1; }

# need PACKAGE KIND ARGUMENT: PACKAGE is missing unless has_KIND ARGUMENT.
need() { "has_$2" "${3-}" || missing="$missing $1"; }

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Published cycle counts come from clang 19, so that comes first.
llvm_versions="19 22 21 20 18 17"

installed_llvm() {
    for version in $llvm_versions; do
        if has_command "clang-$version"; then echo "$version" && return; fi
    done
    version=$(clang -dumpversion 2>/dev/null | cut -d. -f1)
    if [ "${version:-0}" -ge 17 ]; then echo "$version"; fi
}

offered_llvm() {
    for version in $llvm_versions; do
        if apt-cache show "clang-$version" >/dev/null 2>&1; then echo "$version" && return; fi
    done
}

# "@" stands for the version of LLVM, which may not be known before apt's lists are fresh.
llvm=$(installed_llvm)
clang=$(command -v "clang-$llvm" || echo clang)
has_llvm() { [ -n "$llvm" ]; }
has_llvm_program() { has_llvm && has_command "$("$clang" "-print-prog-name=$1")"; }
has_llvm_file() { has_llvm && has_file "$("$clang" -print-resource-dir)/$1"; }
has_openmp_header() { has_llvm && echo '#include <omp.h>' | "$clang" -E - >/dev/null 2>&1; }

for purpose in "$@"; do
    case $purpose in
    build)
        need build-essential command cc
        need cmake command cmake
        need ninja-build command ninja
        need pkg-config command pkg-config
        need protobuf-c-compiler command protoc-c
        need libprotobuf-c-dev library libprotobuf-c
        need libjansson-dev library jansson
        need libelf-dev library libelf
        need libdw-dev library libdw
        need libopenblas-dev library openblas
        need libstb-dev library stb
        need libzip-dev library libzip
        need libexif-dev library libexif
        need libjpeg-dev library libjpeg
        need libpng-dev library libpng
        need nettle-dev library nettle
        need clang-@ llvm
        need lld-@ llvm_program ld.lld
        ;;
    python)
        need python3-venv venv
        ;;
    test)
        need libcmocka-dev library cmocka
        need chromium browser
        need locales file /usr/share/i18n/locales/de_DE
        need gdb-multiarch command gdb-multiarch
        need qemu-user command qemu-riscv32
        need llvm-@ llvm_program llvm-objdump
        if [ "$(uname -m)" = x86_64 ]; then
            need gcc-aarch64-linux-gnu command aarch64-linux-gnu-gcc
            need libc6-dev-arm64-cross cross_libc aarch64-linux-gnu-gcc
            need libsimde-dev file /usr/include/simde/x86/avx512.h
        fi
        ;;
    rtl)
        need verilator command "${TILEWRIGHT_VERILATOR:-verilator}"
        need g++ command c++
        need make command make
        need zlib1g-dev library zlib
        need liblz4-dev library liblz4
        ;;
    lint)
        need clang-format-19 command clang-format-19
        need clang-tidy-19 command clang-tidy-19
        need libomp-@-dev openmp_header
        ;;
    fuzz)
        need libclang-rt-@-dev llvm_file lib
        need libomp-@-dev openmp_header
        ;;
    synth)
        need opensta command sta
        ;;
    clang-path)
        echo "$clang"
        ;;
    *)
        echo "setup.sh: unknown purpose '$purpose'" >&2
        exit 2
        ;;
    esac
done
[ -n "$missing" ] || exit 0

give_up() {
    echo "$1 By their Debian names:" >&2
    echo " $missing" | sed "s/@/${llvm:-19}/g" >&2
    echo "Any clang and lld from 17 on will do." >&2
    exit 1
}

has_command apt-get || give_up "Some packages are missing: please install them."
[ "$(id -u)" = 0 ] || has_command sudo || give_up "Some packages are missing, and need root."

echo "Installing:$missing" | sed "s/-@//g" >&2
# One unreachable source fails the update, yet the others may have all that is needed.
as_root apt-get update -qq || true
llvm=${llvm:-$(offered_llvm)}
[ -n "$llvm" ] || give_up "This release has no clang 17 or later. Some packages are missing."
# shellcheck disable=SC2046
as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    $(echo "$missing" | sed "s/@/$llvm/g")
