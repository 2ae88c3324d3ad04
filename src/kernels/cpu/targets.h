// The SIMD targets that the CPU kernels are not compiled for. Include this before Highway.
#pragma once

// SSSE3, the successors of AVX-512, the targets between NEON and SVE, and SVE2 of any width have
// nothing that the kernel uses over their neighbours, and would double its build. Not every Highway
// has a name for each, so two of the terms are ranges of bits.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | (HWY_AVX3 - 1) | (HWY_NEON - 2 * HWY_SVE) | HWY_SVE2)
