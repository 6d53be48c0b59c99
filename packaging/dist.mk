# Installing and packaging. The including Makefile defines VERSION, GOFLAGS_BUILD,
# tools_python and the target bin/shardfs.

PREFIX ?= /usr/local
ARCHES ?= amd64 arm64
NFPM ?= go run github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0

# A package's version must start with a digit, which a bare commit id may not.
package_version = $(shell echo '$(VERSION)' | sed -E 's/^v//; /^[0-9]+\./!s/^/0.0.0-/')

# $(call lay_out,BINARY,ROOT,PREFIX) puts everything for PREFIX under ROOT.
define lay_out
install -Dm755 $(1) "$(2)/bin/shardfs"
bin/shardfs man | install -Dm644 /dev/stdin "$(2)/share/man/man1/shardfs.1"
bin/shardfs completion bash | install -Dm644 /dev/stdin "$(2)/share/bash-completion/completions/shardfs"
bin/shardfs completion zsh | install -Dm644 /dev/stdin "$(2)/share/zsh/site-functions/_shardfs"
bin/shardfs completion fish | install -Dm644 /dev/stdin "$(2)/share/fish/vendor_completions.d/shardfs.fish"
sed 's|/usr/bin/|$(3)/bin/|' packaging/shardfs@.service | install -Dm644 /dev/stdin "$(2)/lib/systemd/system/shardfs@.service"
install -Dm644 -t "$(2)/share/doc/shardfs" README.md CHANGELOG.md
install -Dm644 -t "$(2)/share/doc/shardfs/docs" docs/*.md docs/*.svg
endef

.PHONY: install wheel dist $(ARCHES:%=dist-%)

install: bin/shardfs ## Install under PREFIX, such as ~/.local
	$(call lay_out,bin/shardfs,$(DESTDIR)$(prefix),$(prefix))

# A shell leaves the tilde in PREFIX=~/.local alone, except for bash.
prefix = $(patsubst ~/%,$(HOME)/%,$(PREFIX))

# setuptools would pack whatever an earlier build has left in build/.
wheel: ## Build the Python package's wheels in dist/
	rm -rf build dist/*.whl
	for arch in $(ARCHES); do \
		GOOS=linux GOARCH=$$arch SHARDFS_VERSION=$(VERSION) \
		$(tools_python) -m pip wheel -q --no-deps --no-index --no-build-isolation --wheel-dir dist . || exit; \
	done
	rm -r build python/shardfs.egg-info

dist: $(ARCHES:%=dist-%) ## Build tarballs, .deb and .rpm packages in dist/
	cd dist && sha256sum shardfs*.tar.gz shardfs*.deb shardfs*.rpm > SHA256SUMS

$(ARCHES:%=dist-%): release = shardfs-$(package_version)-linux-$*
$(ARCHES:%=dist-%): dist-%: bin/shardfs
	rm -rf dist/$*
	CGO_ENABLED=0 GOOS=linux GOARCH=$* go build $(GOFLAGS_BUILD) -o dist/$*/shardfs ./cmd/shardfs
	$(call lay_out,dist/$*/shardfs,dist/$*/$(release),/usr)
	tar -C dist/$* --owner=0 --group=0 -czf dist/$(release).tar.gz $(release)
	gzip -9n dist/$*/$(release)/share/man/man1/shardfs.1
	for format in deb rpm; do \
		ARCH=$* VERSION=$(package_version) ROOT=dist/$*/$(release) \
		$(NFPM) package --config packaging/nfpm.yaml --packager $$format --target dist/ || exit; \
	done
	rm -r dist/$*
