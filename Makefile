# `make demo` and `make test` each set up whatever is missing. PYTHON=... chooses the interpreter.
# `make test` leaves out the tests marked slow, and `make test-full` runs them too, and check-lowest.
# Among them are those on stand-ins for other hardware: see scripts/standins.

BIN := .venv/bin
BUILD_INPUTS := pyproject.toml constraints.txt \
	$(wildcard setup.py bindings/shim/*.* bindings/provider/*.* bindings/builder/*.* include/*/*.h*)

.PHONY: demo test test-full lint setup check-install check-lowest onnxruntimes standins
.NOTPARALLEL:

demo: setup
	$(BIN)/acl bench --group model --group skinny --peer numpy --seconds 0.1

# Tests start many processes, which need bytecode to start fast. Idle BLAS threads would spin on workers' cores.
test: SELECTION := -m "not slow"
test-full: check-lowest onnxruntimes standins
test test-full: lint
	@scripts/setup.sh driver
	@scripts/setup.sh oclgrind
	@scripts/setup.sh headers
	@$(BIN)/python -m compileall -q acl mlgo
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --dist worksteal $(SELECTION)

lint: .venv/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# FROM may list any of wheel, sdist and git.
FROM := wheel
check-install: .venv/.installed-dev
	@scripts/setup.sh driver
	for each in $(FROM); do scripts/check_install.sh $$each || exit; done

# The oldest libraries have wheels only for the oldest Pythons, so give this a .venv of Python 3.11 or 3.12.
check-lowest: .venv/.installed-dev
	@scripts/setup.sh driver
	scripts/check_install.sh lowest

onnxruntimes: .venv/.installed-dev
	@scripts/setup.sh onnxruntimes

standins: .venv/.installed-dev
	@scripts/standins/setup

setup: .venv/.installed
	@scripts/setup.sh driver

.venv/.installed: $(BUILD_INPUTS)
	@scripts/setup.sh install .
	@touch $@

.venv/.installed-dev: $(BUILD_INPUTS)
	@scripts/setup.sh install '.[dev]'
	@touch $@ .venv/.installed
