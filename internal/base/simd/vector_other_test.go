//go:build !amd64

package simd

import "runtime"

func instructionSets(yield func(name string) bool) { yield(runtime.GOARCH) }
