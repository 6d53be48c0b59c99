VERSION ?= $(shell git describe --tags --dirty --match 'v[0-9]*' 2>/dev/null || echo 0.0.0-g$$(git rev-parse --short HEAD 2>/dev/null || echo unknown))
GOFLAGS_BUILD = -trimpath -ldflags '-s -w -X main.version=$(VERSION)'
GOLANGCI_LINT ?= go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
PYTHON ?= python3
FUZZTIME ?= 5m

.PHONY: bin/shardfs demo test test-guest test-arm64 race lint fuzz bench clean

bin/shardfs:
	CGO_ENABLED=0 go build $(GOFLAGS_BUILD) -o $@ ./cmd/shardfs

demo: bin/shardfs
	@scripts/demo.sh

# The end-to-end tests build the binary themselves, which Go's test cache cannot see.
test:
	go test -count=1 -timeout 20m ./...

# The end-to-end tests on Linux 6.1 under qemu, with the samples on NFS. It needs
# qemu-system-x86, mmdebstrap and genext2fs. TESTS=NFS runs only those that match.
test-guest: bin/guest/root.img
	scripts/guest/run.sh bin/guest -test.run '$(TESTS)'

bin/guest/root.img: scripts/guest/build.sh scripts/guest/init.sh
	scripts/guest/build.sh bin/guest

# The vector kernels for arm64, and the packages that use them. It needs qemu-user.
test-arm64:
	GOARCH=arm64 go test -exec qemu-aarch64 ./internal/base/simd ./internal/codec/blosc ./internal/calc/matrix

race:
	go test -count=1 -timeout 40m -race ./...

lint:
	go vet ./...
	GOARCH=arm64 go vet ./...
	$(GOLANGCI_LINT) run

fuzz:
	@scripts/fuzz.sh $(FUZZTIME)

bench: bin/shardfs
	$(PYTHON) bench/run.py $(CASES)

clean:
	rm -rf bin dist

-include packaging/dist.mk
