/* mbarriers, and the ordering of TMA and wgmma. Those two are written out for each shape that a kernel uses. */
#pragma once

struct __align__(64) tf_tensor_map { uint64_t opaque[16]; };

TF_INLINE void tf_mbarrier_init(int barrier, int count) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(tf_address(barrier)), "r"(count) : "memory");
}
TF_INLINE void tf_mbarrier_arrive(int barrier) {
  asm volatile("{ .reg .b64 state; mbarrier.arrive.shared.b64 state, [%0]; }" ::"r"(tf_address(barrier)) : "memory");
}
TF_INLINE void tf_mbarrier_expect(int barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(tf_address(barrier)), "r"(bytes) : "memory");
}

#if __CUDA_ARCH__ >= 900
#define TF_POLL "try_wait" /* which sleeps for a while */
#else
#define TF_POLL "test_wait"
#endif
TF_INLINE void tf_mbarrier_wait(int barrier, int phase) {
  asm volatile("{ .reg .pred done; POLL: mbarrier." TF_POLL ".parity.shared.b64 done, [%0], %1; @!done bra POLL; }"
               ::"r"(tf_address(barrier)), "r"(phase & 1) : "memory");
}

TF_INLINE void tf_fence_async() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }
TF_INLINE void tf_tma_commit() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }
template <int pending> TF_INLINE void tf_tma_wait() {
  asm volatile("cp.async.bulk.wait_group %0;" ::"n"(pending) : "memory");
}

/* `fields` has all of a descriptor but its address, which counts chunks of 16 bytes. */
TF_INLINE uint64_t tf_descriptor(uint32_t chunk, uint64_t fields) {
  return fields >> 32 << 32 | ((uint32_t)fields + ((tf_address(0) & 0x3ffff) >> 4) + chunk);
}

/* The C++ compiler does not know that wgmma goes on after its statement, so the sums are tied to each fence. */
template <int count> TF_INLINE void tf_pin(float *sums) {
#pragma unroll
  for (int i = 0; i < count; i++) asm volatile("" : "+f"(sums[i])::"memory");
}
template <int count> TF_INLINE void tf_wgmma_fence(float *sums) {
  tf_pin<count>(sums);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}
TF_INLINE void tf_wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int count, int pending> TF_INLINE void tf_wgmma_wait(float *sums) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(pending) : "memory");
  tf_pin<count>(sums);
}
