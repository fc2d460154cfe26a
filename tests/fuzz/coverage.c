/* Tells libFuzzer which parts of the kernels an input reached.
 *
 * gcc can call a function at every basic block, while libFuzzer wants an array of counters. This
 * is that function and that array. Blocks whose addresses hash alike share a counter.
 */
#include <stdint.h>

uint8_t block_counters[1 << 14];

__attribute__((visibility("hidden"), no_sanitize_coverage, no_sanitize("address")))
void __sanitizer_cov_trace_pc(void) {
    uintptr_t place = (uintptr_t)__builtin_return_address(0) - (uintptr_t)block_counters;
    block_counters[(uint32_t)(place * 0x9E3779B1u) >> 18]++;
}
