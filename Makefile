# demo, test, build, bench and generate need only Go. A C compiler adds the fast
# CPU device and the race detector. lint needs golangci-lint, and cuda-toolkits,
# hip-toolkit, vulkan, flink, ispc, jax and python need micromamba.
#
# bench, examples/fraud, internal/tools and internal/testing/system are modules of their
# own, so that users do not get what they require. go.work ties them to the root. The pattern
# "work" matches the packages of all five, and "./..." only the root's.

.PHONY: demo test test-long chaos wide soak build bench generate lint cuda-toolkits hip-toolkit vulkan flink ispc jax python lint-python gpu-bundle dist api

# Price the sample book of options on three nodes.
demo:
	go run ./examples/pricing --nodes 3

# Run every test that this machine can, and name those that it cannot.
PACKAGES = work
test:
	go run ./internal/testing/gotest $(PACKAGES)

# The tests and cases that take too long for "make test". It needs Chromium, OpenCL and
# "make cuda-toolkits hip-toolkit vulkan", and fails where "make test" would skip.
LONG = CI=true go test -count 1 -timeout 1h
test-long:
	$(LONG) -tags long ./internal/testing/system/telemetry
	$(LONG) -race ./internal/testing/system/streams ./ringkernel/windows ./examples/fraud ./bench/nexmark
	$(LONG) ./examples/montecarlo -classes B
	$(LONG) ./internal/testing/conformance -run ARM64 -every-case
	$(LONG) ./kernels/query -every-step
	$(LONG) ./kernels/std -every-type
	$(LONG) ./kernels/grad -every-kernel -kernels 1000
	$(LONG) ./internal/driver/cuda/nvrtc -run HIP -every-kernel
	$(LONG) ./internal/testing/gpucheck -device hip-stand-in -run 'Conformance|Random|Std|LinearAlgebra'
	$(LONG) ./internal/compiler/emit/spirv -every-kernel
	$(LONG) ./internal/testing/randkernel -device vulkan -kernels 1000
	VK_ICD_FILENAMES=$$(echo "$(CURDIR)"/bin/vulkan/share/vulkan/icd.d/*) $(LONG) ./internal/testing/gpucheck -device vulkan -run 'Std|LinearAlgebra'
	$(LONG) ./kernels/pipeline -device vulkan
	$(LONG) ./bench/nexmark -events 1000000

# Real processes through kills, pauses and partitions, in network namespaces of
# their own. It needs root, iproute2, nftables and PostgreSQL. SHORT=1 takes about a minute.
# DEVICES=cpu,opencl,oclgrind,stand-in runs the rings on those, a node on each in turn.
chaos:
	go test -tags chaos -count 1 -v -timeout 15m $(if $(SHORT),-short) $(CHAOS_FLAGS) ./internal/testing/system/chaos -devices "$(DEVICES)"

# Twelve such nodes with certificates and PostgreSQL, on a network that delays each packet. It takes about ten minutes.
DELAYS = 1ms,20ms
wide:
	go test -tags chaos -count 1 -v -timeout 30m -run Wide ./internal/testing/system/chaos -delays "$(DELAYS)"

# Three nodes under mixed load for ten minutes: what they hold must level off. Their
# logs and profiles are left under bin/_artifacts.
soak:
	mkdir -p bin
	go test -tags soak -count 1 -v -timeout 0 -artifacts -outputdir bin ./internal/testing/system/soak $(SOAK_FLAGS)

build:
	go build -o bin/granary ./cmd/node

# ONLY=regexp picks rows and JSON=1 prints JSON lines. They travel in the
# environment, unexpanded, so that a regexp may hold $, | and quotes.
override ONLY := $(value ONLY)
export ONLY JSON
bench:
	@go run ./bench

generate:
	go generate work

lint:
	@unformatted=$$(gofmt -l .) && test -z "$$unformatted" || { echo "run gofmt -w on: $$unformatted" >&2; exit 1; }
	golangci-lint run --build-tags chaos,soak,long $$(go list -m -f '{{.Dir}}/...')
	go vet work
	golangci-lint run --build-tags nvml ./gpu/nvml/...

# NVRTC, nvdisasm and NVIDIA's headers, in bin/cuda, for the tests of the CUDA back end
# and the row cuda/instructions of "make bench".
cuda-toolkits:
	.ci/cuda-toolkits

# The HIP runtime, hiprtc, a disassembler and AMD's headers, in bin/hip, for the tests of the HIP back end.
hip-toolkit:
	.ci/hip-toolkit

# lavapipe, the validation layer and glslang, in bin/vulkan, for the tests and benchmarks of the Vulkan back end.
vulkan:
	.ci/vulkan

# Flink's jars, in bin/flink, for the stream rows of "make bench". Those also need a JDK 17.
flink:
	.ci/flink

# ISPC, in bin/ispc, for the row cpu/drafts-ispc of "make bench". One on PATH does as well.
ispc:
	test -x bin/ispc/bin/ispc || micromamba create --quiet --yes --prefix "$(CURDIR)/bin/ispc" --override-channels --channel conda-forge ispc=1.17

# JAX, in bin/jax, for the row grad/jax of "make bench".
jax:
	test -x bin/jax/bin/python || micromamba create --quiet --yes --prefix "$(CURDIR)/bin/jax" --override-channels --channel conda-forge python=3.12 jax=0.10 'jaxlib=*=cpu*'

# Python, in bin/python, with all that it takes to lint, build and test the package, and for the row python/ring of "make bench".
python:
	test -x bin/python/bin/mypy || micromamba create --quiet --yes --prefix "$(CURDIR)/bin/python" --override-channels --channel conda-forge \
		python=3.12 grpcio protobuf numpy pandas hatchling python-build pip pytest ruff=0.16 mypy=1.20 types-protobuf

PYTHON_FOLDERS = python bench
lint-python: python
	bin/python/bin/ruff check --no-cache --config python/pyproject.toml $(PYTHON_FOLDERS)
	bin/python/bin/ruff format --no-cache --config python/pyproject.toml --check $(PYTHON_FOLDERS)
	bin/python/bin/mypy --config-file python/pyproject.toml --cache-dir bin/python/mypy-cache $(PYTHON_FOLDERS)

# One archive that checks and benchmarks a GPU on a Linux machine without Go.
# ARCH is that machine's processor: amd64 or arm64.
ARCH = amd64
gpu-bundle:
	go run ./internal/testing/gpucheck/bundle -arch $(ARCH) -o dist/granary-gpu-bundle.tar.gz

# Release archives and their SHA256SUMS, in dist. VERSION defaults to what git
# describes, and PLATFORMS="linux/amd64" builds fewer.
dist:
	go run ./internal/tools/dist -version "$(VERSION)" -platforms "$(PLATFORMS)"

# Add what is new to the listings in api. It refuses to drop a line, unless BREAK=1.
api:
	go run ./internal/tools/api -write $(if $(BREAK),-break)
