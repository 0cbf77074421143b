// Calls that end the process. Each is a hidden test, which another runs as a child.

#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "library.hpp"

namespace {

/// A forked child would hang in OpenMP, so this program starts itself afresh.
bool segfaults(std::string test) {
  const rlimit no_core_file{};
  REQUIRE(setrlimit(RLIMIT_CORE, &no_core_file) == 0);
  std::string program = "/proc/self/exe";
  std::string quiet = "--out=/dev/null";
  const std::array<char*, 4> arguments{program.data(), test.data(), quiet.data(), nullptr};
  pid_t child = 0;
  REQUIRE(posix_spawn(&child, program.c_str(), nullptr, nullptr, arguments.data(), environ) == 0);
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  return WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV;
}

/// Normalises two rows of zeros. The page after the last stored one cannot be read.
void normalise(std::int64_t row_stride) {
  constexpr std::size_t row_bytes = 1024 * sizeof(float);
  void* pages = mmap(nullptr, 2 * row_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  REQUIRE(mprotect(pages, (row_stride == 0 ? 1 : 2) * row_bytes, PROT_READ) == 0);
  const dnnl::memory::desc x({2, 1024}, Type::f32, Dims{row_stride, 1});
  Tensor y({2, 1024}, {1024, 1}, marks(2048));
  run(dnnl::layer_normalization_forward::primitive_desc(cpu(), dnnl::prop_kind::forward_inference,
                                                        x, y.desc, 1e-5F, {}),
      {{DNNL_ARG_SRC, {x, cpu(), pages}}, {DNNL_ARG_DST, *y}});
  munmap(pages, 2 * row_bytes);
  CHECK(y.data == Floats(2048));
}

void product_plus_ones(const Dims& output_strides) {
  Tensor zeros({2, 2, 2, 2}, {8, 4, 2, 1}, Floats(16));
  Tensor row({1, 1, 1, 2}, {2, 2, 2, 1}, Floats{1, 1});
  Tensor c({2, 2, 2, 2}, output_strides, marks(16));
  run(dnnl::matmul::primitive_desc(cpu(), zeros.desc, zeros.desc, c.desc, then_add(row)),
      {{DNNL_ARG_SRC, *zeros},
       {DNNL_ARG_WEIGHTS, *zeros},
       {post_operand, *row},
       {DNNL_ARG_DST, *c}});
  CHECK(c.data == Floats(16, 1));
}

void sum_plus_ones(const Dims& second_strides) {
  Tensor x({2, 2, 2, 2}, {8, 4, 2, 1}, Floats(16));
  Tensor y({2, 2, 2, 2}, second_strides, Floats(16));
  Tensor row({1, 1, 1, 2}, {2, 2, 2, 1}, Floats{1, 1});
  run(dnnl::binary::primitive_desc(cpu(), binary_add, x.desc, y.desc, x.desc, then_add(row)),
      {{DNNL_ARG_SRC_0, *x}, {DNNL_ARG_SRC_1, *y}, {post_operand, *row}, {DNNL_ARG_DST, *x}});
  CHECK(x.data == Floats(16, 1));
}

void describe_comparison(std::int64_t scalar_stride) {
  const dnnl::memory::desc x({2}, Type::f32, Dims{1});
  const dnnl::memory::desc y({1}, Type::f32, Dims{scalar_stride});
  const dnnl::memory::desc z({2}, Type::u8, Dims{1});
  CHECK(dnnl::binary::primitive_desc(cpu(), binary_gt, x, y, z).dst_desc() == z);
}

}  // namespace

TEST_CASE("one row twice", "[.]") { normalise(0); }

TEST_CASE("layer_norm_expanded") {
  known_in(3, 13);
  normalise(1024);
  CHECK(segfaults("one row twice"));
}

TEST_CASE("permuted product", "[.]") { product_plus_ones({8, 2, 4, 1}); }

TEST_CASE("matmul_post_op_crash") {
  known_in(3, 13);
  product_plus_ones({8, 4, 2, 1});
  CHECK(segfaults("permuted product"));
}

TEST_CASE("sum of two formats", "[.]") { sum_plus_ones({8, 1, 4, 2}); }

TEST_CASE("binary_post_op_crash") {
  known_in(3, 13);
  sum_plus_ones({8, 4, 2, 1});
  CHECK(segfaults("sum of two formats"));
}

TEST_CASE("one element with a stride", "[.]") { describe_comparison(2); }

TEST_CASE("binary_scalar_stride") {
  known_in(3, 13);
  describe_comparison(1);
  CHECK(segfaults("one element with a stride"));
}
