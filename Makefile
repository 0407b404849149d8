# The everyday commands. CMake does the building (CMakePresets.json).
JOBS ?= $(shell nproc)
TOOLS := build/venv/bin

.PHONY: all setup configure demo wheel deb test test-clients test-asan test-tsan fuzz test-gpu lint format bench clean
.NOTPARALLEL:

all: configure
	cmake --build build -j $(JOBS)

setup:
	@scripts/setup.sh

configure: setup
	@test -f build/build.ninja || cmake --preset default

demo: all
	build/bin/nogpu run --stats examples/mandelbrot.cu

# Both take the binaries in build/, and leave their file in build/dist.
wheel: all
	rm -f build/dist/*.whl
	$(TOOLS)/python -m pip wheel --no-build-isolation --no-deps --wheel-dir build/dist \
	  --config-settings "cmake.define.NOGPU_BUILT=$$PWD/build" .

deb: all
	rm -f build/dist/*.deb
	cpack --config build/CPackConfig.cmake

test: all test-clients wheel deb
	cmake --build build -j $(JOBS) --target tests
	ctest --preset default -j $(JOBS) --no-tests=error
	$(TOOLS)/python -m pytest -n $(JOBS)

test-clients: all
	@scripts/setup.sh clients
	NOGPU_CACHE_DIR=build/test-cache build/bin/nogpu run build/clients/bin/python -m pytest -n $(JOBS) tests/clients
	NOGPU_CACHE_DIR=build/test-cache build/bin/nogpu run --engine exact build/clients/bin/python -m pytest tests/clients/test_tile_memory.py

# The programs and Python that load the libraries are not built with the sanitizer, so it is preloaded. LLVM's
# own poisoning needs an LLVM that was built with it.
ASAN := ASAN_OPTIONS=detect_leaks=0:allow_user_poisoning=0:handle_segv=0:allocator_may_return_null=1:verify_asan_link_order=0 \
        UBSAN_OPTIONS=print_stacktrace=1
UNDER_ASAN := $(ASAN) LD_PRELOAD=$(CURDIR)/build/asan/libclang_rt.asan.so NOGPU_BUILD_DIR=$(CURDIR)/build/asan

# The sanitizer holds on to freed memory, so the tests that memory stays flat are left out.
test-asan: setup
	cmake --preset asan
	$(ASAN) cmake --build build/asan -j $(JOBS) --target all tests
	$(UNDER_ASAN) ctest --test-dir build/asan -j $(JOBS) --output-on-failure --no-tests=error
	$(UNDER_ASAN) $(TOOLS)/python -m pytest -n $(JOBS) --ignore tests/system/test_packages.py -k 'not flat'

test-tsan: setup
	cmake --preset tsan
	cmake --build build/tsan -j $(JOBS) --target thread_mix
	ctest --test-dir build/tsan -R thread_mix --output-on-failure --no-tests=error

FUZZ_SECONDS ?= 1200
fuzz: all
	cmake --preset asan
	cmake --build build/asan -j $(JOBS) --target fuzzers
	python3 -B tests/fuzz/fuzzing.py build build/asan/corpus --targets-in build/asan --jobs $(JOBS) --seconds $(FUZZ_SECONDS)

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
