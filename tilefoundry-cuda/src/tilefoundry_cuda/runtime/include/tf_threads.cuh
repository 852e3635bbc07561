/* Shuffles and barriers. */
#pragma once

#define TF_SHUFFLE(mode, builtin)                                                                         \
  template <int count, class T> TF_INLINE void tf_shuffle_##mode(T *dst, const T *src, int lane) {        \
    _Pragma("unroll") for (int i = 0; i < count; i++) dst[i] = builtin(TF_WHOLE_WARP, +src[i], lane);     \
  }
TF_SHUFFLE(xor, __shfl_xor_sync)
TF_SHUFFLE(index, __shfl_sync)
TF_SHUFFLE(up, __shfl_up_sync)
TF_SHUFFLE(down, __shfl_down_sync)

TF_INLINE void tf_sync_warp() { __syncwarp(); }
TF_INLINE void tf_sync_cta() { __syncthreads(); }
/* Barrier 0 is the whole CTA's. */
TF_INLINE void tf_sync_warpgroup() { asm volatile("bar.sync %0, 128;" ::"r"(threadIdx.x / 128 + 1) : "memory"); }

template <int count> TF_INLINE void tf_take_registers() { asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(count)); }
template <int count> TF_INLINE void tf_release_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(count));
}
