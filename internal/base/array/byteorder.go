//go:build !amd64 && !arm64

package array

// As and Bytes reinterpret memory, so other machines must fail to build.
var _ = shardfsNeedsAmd64OrArm64
