// What the shared kernel source needs of CUDA C++.
#define HAS_F64
typedef long long i64;
typedef unsigned long long u64;
#define KERNEL extern "C" __global__
// Inlined: CUDA 13.0 miscompiles a product of two calls' results (see docs/findings.md).
#define FUNCTION static __device__ __forceinline__
#define CALLED_FUNCTION static __device__ __noinline__
#define GLOBAL
#define SHARED __shared__
#define BARRIER() __syncthreads()
#define GROUP ((i64)blockIdx.x)
#define GROUPS ((i64)gridDim.x)
#define LANE ((int)threadIdx.x)
#define ATOMIC_AND atomicAnd
#define ATOMIC_OR atomicOr
#define BITS_OF(x) __float_as_uint(x)
#define FLOAT_OF(x) __uint_as_float(x)
#ifdef FAST_MATH
// The guide gives __powf no bound, so it could not be judged.
#define POW(x, y) pow((double)(x), (double)(y))
#else
#define POW(x, y) pow(x, y)
#endif
