#!/bin/sh
# Installs acl as a user would, into a new environment outside the checkout, and uses it from Python and C.
#
#   check_install.sh wheel   a wheel built from the source archive
#   check_install.sh sdist   the source archive itself
#   check_install.sh git     the latest commit, by way of git+file://
#   check_install.sh lowest  a wheel with every extra, built and run at each lower bound in pyproject.toml
#
# `make check-install` sets up what this needs.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
python=$root/.venv/bin/python
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

unset PYTHONPATH
export PIP_CONSTRAINT="$work/constraints.txt" PIP_BUILD_CONSTRAINT="$work/constraints.txt"
export PIP_DISABLE_PIP_VERSION_CHECK=1 ACL_CACHE_DIR="$work/cache"
cp "$root/constraints.txt" .
mkdir source

# From a copy, since setuptools writes beside the sources and reuses the file list of an earlier build.
build_sdist() {
    for each in acl mlgo bindings include pyproject.toml setup.py MANIFEST.in README.md LICENSE; do
        cp -R "$root/$each" source
    done
    (cd source && "$python" -c 'from setuptools import build_meta; build_meta.build_sdist("..")') >log 2>&1 ||
        { cat log >&2; exit 1; }
}

case ${1:-} in
lowest)
    "$python" "$root/scripts/lower_bounds.py" "$root/pyproject.toml" >constraints.txt
    build_sdist
    "$python" -m pip wheel -q --no-deps --no-cache-dir ./*.tar.gz
    package="$(echo ./*.whl)[chart,dask,examples,llm,onnx]"
    ;;
wheel)
    build_sdist
    "$python" -m pip wheel -q --no-deps --no-cache-dir ./*.tar.gz
    package=$(echo ./*.whl)
    ;;
sdist)
    build_sdist
    package=$(echo ./*.tar.gz)
    ;;
git)
    git -C "$root" archive HEAD | tar x -C source
    package=git+$("$python" -c 'import pathlib, sys; print(pathlib.Path(sys.argv[1]).as_uri())' "$root")
    ;;
*)
    echo "usage: $0 wheel | sdist | git | lowest" >&2
    exit 2
    ;;
esac

"$python" -m venv --without-pip env
"$python" -m pip --python env/bin/python install -q --no-compile "$package"

# A driver that setup.sh put in .venv is known only to the pyopencl there.
if [ -e "$root/.venv/pocl/lib/libpocl.so" ] && ! env/bin/acl devices >/dev/null 2>&1; then
    export OCL_ICD_VENDORS="$root/.venv/pocl/lib/libpocl.so" PATH="$PATH:$root/.venv/bin"
fi

env/bin/python "$root/scripts/use_install.py" source
if [ "$1" = lowest ]; then
    env/bin/python "$root/scripts/use_extras.py"
    # The llm extra alone allows an earlier tokenizers than the examples do.
    PIP_CONSTRAINT= "$python" -m pip --python env/bin/python install -q --no-deps 'tokenizers==0.23.*'
    env/bin/python "$root/scripts/use_extras.py" check_language_models
fi
for example in gemm sketch; do
    eval "cc \"\$root/examples/c/$example.c\" $(env/bin/acl config --cflags --libs) -lm -o $example"
    "./$example"
done
if echo '#include <CL/cl.h>' | cc -E - >/dev/null 2>&1; then
    eval "cc -fsyntax-only \"\$root/examples/c/run_exported.c\" $(env/bin/acl config --runner)"
fi
echo "the $1 install works"
