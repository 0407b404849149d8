# The everyday commands. CMake does the building (CMakePresets.json).
JOBS ?= $(shell nproc)
TOOLS := build/venv/bin

.PHONY: all setup configure demo test test-clients test-gpu lint format bench clean
.NOTPARALLEL:

all: configure
	cmake --build build -j $(JOBS)

setup:
	@scripts/setup.sh

configure: setup
	@test -f build/build.ninja || cmake --preset default

demo: all
	build/bin/nogpu run --stats examples/mandelbrot.cu

test: all test-clients
	cmake --build build -j $(JOBS) --target tests
	ctest --preset default -j $(JOBS) --no-tests=error
	$(TOOLS)/python -m pytest -n $(JOBS)

test-clients: all
	@scripts/setup.sh clients
	NOGPU_CACHE_DIR=build/test-cache build/bin/nogpu run build/clients/bin/python -m pytest -n $(JOBS) tests/clients
	NOGPU_CACHE_DIR=build/test-cache build/bin/nogpu run --engine exact build/clients/bin/python -m pytest tests/clients/test_tile_memory.py

test-gpu:
	@scripts/test-gpu.sh

# clang-tidy reads generated headers, so the build comes first.
lint: all
	$(TOOLS)/python scripts/lint.py --jobs $(JOBS)

format: setup
	$(TOOLS)/python scripts/lint.py --format

bench: all
	$(TOOLS)/python bench/run.py

# Keeps the downloaded packages.
clean:
	test ! -d build || find build -mindepth 1 -maxdepth 1 ! -name toolkit ! -name venv ! -name clients -exec rm -rf {} +
