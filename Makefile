VERSION ?= $(shell scripts/version.sh)
GOFLAGS_BUILD = -trimpath -ldflags '-s -w -X main.version=$(VERSION)'
GOLANGCI_LINT ?= go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
# The package is checked and built by the PYTHON that is given, or else by one from conda-forge.
ifdef PYTHON
tools_python = $(PYTHON)
else
tools_python = $(or $(shell scripts/python-env.sh),$(error there is no Python with the tools))
endif
PYTHON ?= python3
FUZZTIME ?= 5m

.PHONY: bin/shardfs demo test test-python test-install test-guest test-arm64 race lint lint-python fuzz bench clean

bin/shardfs:
	CGO_ENABLED=0 go build $(GOFLAGS_BUILD) -o $@ ./cmd/shardfs

demo: bin/shardfs
	@scripts/demo.sh

# The end-to-end tests build the binary themselves, which Go's test cache cannot see.
test:
	go test -count=1 -timeout 20m ./...

test-python: bin/shardfs
	$(tools_python) -m pytest

# The git URL gives the last commit, without changes that are not committed.
test-install:
	$(MAKE) wheel ARCHES=$$(go env GOARCH) PYTHON=$(tools_python)
	scripts/test-install.sh $(tools_python)

# The end-to-end tests under qemu, with the samples on NFS. It needs qemu-system-x86,
# mmdebstrap and genext2fs. KERNEL is 6.1 or 5.10, and TESTS=NFS runs only those that match.
KERNEL ?= 6.1
SOAK ?= 3m
test-guest: bin/guest/$(KERNEL)/root.img
	scripts/guest/run.sh bin/guest/$(KERNEL) -test.run '$(TESTS)' -soak $(SOAK)

bin/guest/%/root.img: scripts/guest/build.sh scripts/guest/init.sh
	scripts/guest/build.sh bin/guest/$* $*

# The vector kernels for arm64, and the packages that use them. It needs qemu-user.
test-arm64:
	GOARCH=arm64 go test -exec qemu-aarch64 ./internal/base/simd ./internal/codec/blosc ./internal/calc/matrix

race:
	go test -count=1 -timeout 40m -race ./...

lint:
	go vet ./...
	GOARCH=arm64 go vet ./...
	$(GOLANGCI_LINT) run

lint-python:
	$(tools_python) -m ruff check .
	$(tools_python) -m ruff format --check .
	$(tools_python) -m mypy python/shardfs examples bench testdata internal

fuzz:
	@scripts/fuzz.sh $(FUZZTIME)

bench: bin/shardfs
	PYTHONPATH=python $(PYTHON) bench/run.py $(CASES)

clean:
	rm -rf bin build dist

-include packaging/dist.mk
