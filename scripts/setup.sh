#!/bin/sh
# The steps behind the Makefile. Each does nothing that is already done.
#
#   setup.sh install TARGET   make .venv, and install TARGET into it at the versions in constraints.txt
#   setup.sh driver           install a CPU OpenCL driver, if no device works
#   setup.sh oclgrind         install Oclgrind, if apt can; where CI is set, going without is an error
#   setup.sh headers          install the OpenCL headers, if apt can
#   setup.sh onnxruntimes     install what the provider's slow tests use: RapidOCR, and other onnxruntimes
set -eu
cd "$(dirname "$0")/.."

say() { printf 'setup: %s\n' "$*" >&2; }
die() { say "$@"; exit 1; }
have() { command -v "$1" >/dev/null 2>&1; }

# apt_install WHY PACKAGE...: fails without apt, or without a way to become root.
apt_install() {
    why=$1
    shift
    have apt-get || return 1
    if [ "$(id -u)" = 0 ]; then
        as_root=
    elif have sudo && { [ -t 0 ] || sudo -n true 2>/dev/null; }; then
        as_root=sudo
    else
        return 1
    fi
    say "$why; running: ${as_root:+sudo }apt-get install $*"
    $as_root true || return 1
    $as_root apt-get update -qq || say "apt-get update failed; trying the package lists that are here"
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

find_python() {
    for each in ${PYTHON:-python3 python3.14 python3.13 python3.12 python3.11 python}; do
        if "$each" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$each"
            return
        fi
    done
    die "${PYTHON:-python3} is not Python 3.11 or later. Install one, then run: make PYTHON=/path/to/python"
}

make_venv() {
    .venv/bin/python -m pip --version >/dev/null 2>&1 && return
    python=$(find_python)
    say "making .venv with $("$python" --version)"
    if ! "$python" -c 'import ensurepip' 2>/dev/null; then
        # Debian keeps ensurepip in a package of its own. Any other installer can put pip in instead.
        if "$python" -m venv --without-pip .venv; then
            "$python" -m pip --python .venv/bin/python install -q pip 2>/dev/null && return
            have uv && uv pip install -q --python .venv/bin/python pip && return
        fi
        package=$("$python" -c 'import sys; print("python%d.%d-venv" % sys.version_info[:2])')
        apt_install "$python has no ensurepip" "$package" ||
            die "$python has no ensurepip. Run this, then make again: sudo apt-get install $package"
    fi
    "$python" -m venv .venv
}

install() {
    make_venv
    say "installing $1 into .venv"
    # As variables, the pins also reach the environment in which pip builds the package.
    PIP_CONSTRAINT=constraints.txt PIP_BUILD_CONSTRAINT=constraints.txt \
        .venv/bin/python -m pip install -q --disable-pip-version-check -e "$1"
}

device_works() { .venv/bin/acl devices >/dev/null 2>&1; }

find_conda() {
    for conda in micromamba mamba conda; do have "$conda" && return; done
    return 1
}

conda_driver() {
    find_conda || return 1
    prefix=$PWD/.venv/pocl
    case $(uname -m) in x86_64) platform=64 ;; *) platform=$(uname -m) ;; esac
    if [ ! -e "$prefix/lib/libpocl.so" ]; then
        say "no OpenCL device works; installing conda-forge's PoCL into .venv/pocl with $conda"
        "$conda" create -y -q -p "$prefix" --override-channels -c conda-forge \
            pocl-cpu=7.1 "ld_impl_linux-$platform" >/dev/null || return 1
    fi
    # PoCL runs ld, which acl also looks for in .venv/bin. That may be all that the system's PoCL lacked,
    # and two PoCLs in one process corrupt the heap.
    have ld || ln -sf "$prefix"/bin/*-linux-gnu-ld .venv/bin/ld
    device_works && return
    # The loader in pyopencl's wheel reads this folder, so no variable needs setting.
    drivers=$(.venv/bin/python -c 'import pyopencl; print(pyopencl.__path__[0])')/.libs
    mkdir -p "$drivers"
    echo "$prefix/lib/libpocl.so" >"$drivers/pocl.icd"
}

driver() {
    device_works && return
    .venv/bin/acl --version >/dev/null || die "acl does not start. Remove .venv, then make again"
    apt_install "no OpenCL device works, so PoCL will run kernels on the CPU" pocl-opencl-icd binutils ||
        conda_driver || true
    device_works && return
    .venv/bin/acl devices || true
    [ -z "${OCL_ICD_VENDORS:-}" ] ||
        say "OCL_ICD_VENDORS is set, so the system's drivers are not looked at. Try without it"
    line="sudo apt-get install pocl-opencl-icd binutils"
    if have dnf; then line="sudo dnf install pocl binutils"; fi
    if have pacman; then line="sudo pacman -S pocl binutils"; fi
    if have zypper; then line="sudo zypper install pocl binutils"; fi
    die "no OpenCL device works. Run this, then make again: $line"
}

get_oclgrind() {
    have oclgrind && return
    apt_install "the tests check kernels under Oclgrind" oclgrind && return
    [ -z "${CI:-}" ] || die "Oclgrind is required in CI. Run: sudo apt-get install oclgrind"
    say "Oclgrind is missing, so its tests will be skipped. To get it: sudo apt-get install oclgrind"
}

opencl_headers() {
    echo '#include <CL/cl.h>' | cc -E - >/dev/null 2>&1 && return
    apt_install "the C tests share OpenCL objects" opencl-c-headers ocl-icd-opencl-dev pkg-config ||
        say "the OpenCL headers are missing, so some C tests will be skipped"
}

# The releases are those before each change in acl/onnx/provider/_abilities.py. Only conda-forge has headers.
onnxruntimes() {
    pip=".venv/bin/python -m pip install -q --disable-pip-version-check"
    $pip -c constraints.txt rapidocr==3.10.0 || say "RapidOCR is missing, so its test will be skipped"
    for release in 1.23.0 1.24.1 1.26.0; do
        folder=.venv/onnxruntimes/$release
        [ -d $folder ] || $pip --no-deps --target $folder onnxruntime==$release ||
            say "onnxruntime $release is missing, so its test will be skipped"
    done
    folder=$PWD/.venv/onnxruntimes/cpp
    [ -e "$folder/lib/libonnxruntime.so" ] ||
        { find_conda && "$conda" create -y -q -p "$folder" --override-channels -c conda-forge \
            'onnxruntime-cpp=1.24.2=*cpu' >/dev/null; } ||
        say "onnxruntime's headers need micromamba or conda, so some tests of the provider will be skipped"
}

case ${1:-} in
onnxruntimes) onnxruntimes ;;
headers) opencl_headers ;;
install) install "${2:-.}" ;;
driver) driver ;;
oclgrind) get_oclgrind ;;
*) die "usage: $0 install [TARGET] | driver | oclgrind | headers | onnxruntimes" ;;
esac
