# The .deb and .rpm. dist.mk sets the variables, and lays the files out under ROOT.
name: shardfs
arch: ${ARCH}
version: ${VERSION}
section: science
maintainer: shardfs
description: |-
  Mount packed scientific data as ordinary files
  Serves Zarr, HDF5 and NumPy stores as .npy and .json files through FUSE.
# `shardfs run`, `ls`, `cat` and `export` work without it.
recommends: [fuse3]
contents:
  - {expand: true, src: "${ROOT}/bin/shardfs", dst: /usr/bin/shardfs}
  - {expand: true, src: "${ROOT}/lib/systemd/system/shardfs@.service", dst: /usr/lib/systemd/system/shardfs@.service}
  - {expand: true, src: "${ROOT}/share/man/man1/shardfs.1.gz", dst: /usr/share/man/man1/shardfs.1.gz}
  - {expand: true, src: "${ROOT}/share/doc/shardfs", dst: /usr/share/doc/shardfs, type: tree}
  - {expand: true, src: "${ROOT}/share/bash-completion/completions/shardfs", dst: /usr/share/bash-completion/completions/shardfs}
  - {expand: true, src: "${ROOT}/share/fish/vendor_completions.d/shardfs.fish", dst: /usr/share/fish/vendor_completions.d/shardfs.fish}
  - {expand: true, src: "${ROOT}/share/zsh/site-functions/_shardfs", dst: /usr/share/zsh/vendor-completions/_shardfs, packager: deb}
  - {expand: true, src: "${ROOT}/share/zsh/site-functions/_shardfs", dst: /usr/share/zsh/site-functions/_shardfs, packager: rpm}
