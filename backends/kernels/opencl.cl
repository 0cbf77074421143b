// What the shared kernel source needs of OpenCL C.
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define HAS_F64
#endif
typedef long i64;
typedef ulong u64;
#define KERNEL kernel
#define FUNCTION static __attribute__((noinline))
#define CALLED_FUNCTION FUNCTION
#define GLOBAL global
#define SHARED local
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define GROUP ((i64)get_group_id(0))
#define GROUPS ((i64)get_num_groups(0))
#define LANE ((int)get_local_id(0))
#define ATOMIC_AND atomic_and
#define ATOMIC_OR atomic_or
#define BITS_OF(x) as_uint(x)
#define FLOAT_OF(x) as_float(x)
#define POW(x, y) pow(x, y)
