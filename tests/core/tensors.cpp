// Number formats, layouts and fills.

#include <numeric>
#include <set>

#include "mpfr.hpp"
#include "support.hpp"
#include "tensor/walk.hpp"
#include "trial/views.hpp"

namespace opdiff {
namespace {

double value_of(DType dtype, std::uint16_t code) {
  return decode(dtype, reinterpret_cast<const std::byte*>(&code));
}

std::uint16_t code_of(DType dtype, double value) {
  std::uint16_t code = 0;
  encode(dtype, value, reinterpret_cast<std::byte*>(&code));
  return code;
}

TEST_CASE("every code of a narrow float means what its fields say, and round-trips") {
  for (const auto& [dtype, exponent_bits, nans] :
       {std::tuple{f16, 5, 2046}, {bf16, 8, 254}, {e4m3, 4, 2}, {e5m2, 5, 6}}) {
    const int bits = 8 * static_cast<int>(size_of(dtype));
    const int fraction_bits = bits - 1 - exponent_bits;
    const int top = (1 << exponent_bits) - 1;
    int found_nans = 0;
    double largest = 0;
    for (int code = 0; code < 1 << bits; ++code) {
      const int exponent = (code >> fraction_bits) & top;
      const int fraction = code % (1 << fraction_bits);
      double want = std::ldexp(fraction + (exponent > 0 ? 1 << fraction_bits : 0),
                               std::max(exponent, 1) - (top / 2) - fraction_bits);
      if (exponent == top && dtype != e4m3) want = fraction == 0 ? infinity : not_a_number;
      if (want == 480 && dtype == e4m3) want = not_a_number;
      if (std::isfinite(want)) largest = std::max(largest, want);
      const double got = value_of(dtype, code);
      const std::uint16_t back = code_of(dtype, got);
      found_nans += std::isnan(got) ? 1 : 0;
      if (!identical(got, code >> (bits - 1) != 0 ? -want : want) ||
          (std::isnan(got) ? !std::isnan(value_of(dtype, back)) : back != code)) {
        FAIL(to_string(dtype) << " code " << code << " reads as " << got << ", written " << back);
      }
    }
    CHECK(found_nans == nans);
    CHECK(largest == format_of(dtype).largest);
    CHECK(value_of(dtype, 1) == format_of(dtype).ulp(0));
  }
}

TEST_CASE("ties, subnormals and overflow round as in MPFR") {
  for (const DType dtype : {f32, f16, bf16, e4m3, e5m2}) {
    const Format& format = format_of(dtype);
    Numbers below = Fill::whole_range.generate(dtype, {400}, 1).values();
    for (int i = 0; i < 20; ++i) below.push_back(i * format.ulp(0));
    below.insert(below.end(), {format.least_normal - format.ulp(0), format.least_normal,
                               1 - format.ulp(0.5), format.largest, 4 * format.largest});
    for (const double number : below) {
      const double tie = std::abs(number) + (format.ulp(number) / 2);
      for (const double x : {number, tie, -tie, std::nextafter(tie, 0), -std::nextafter(tie, 0),
                             std::nextafter(tie, infinity)}) {
        const double want = Big(x).rounded(dtype);
        const double stored = dtype == e4m3 && std::isinf(want) ? not_a_number : want;
        CAPTURE(format.name, x, want);
        REQUIRE(identical(format.round(x), want));
        REQUIRE(identical(row(dtype, {x}).at(0), stored));
      }
    }
  }
}

TEST_CASE("integers truncate and saturate") {
  const Numbers given{-1.9, 1.9, -1e30, 1e30, not_a_number};
  CHECK(row(i8, given).values() == Numbers{-1, 1, -128, 127, 0});
  CHECK(row(u8, given).values() == Numbers{0, 1, 0, 255, 0});
  CHECK(row(i32, given).values() == Numbers{-1, 1, -0x1p31, 0x1p31 - 1, 0});
  CHECK(row(i64, given).values() == Numbers{-1, 1, -0x1p63, 0x1p63, 0});
  CHECK(row(boolean, {0, -0.0, 0.1, -2}).values() == Numbers{0, 0, 1, 1});
}

Shape positions_by_counting(const Layout& layout) {
  Shape positions{layout.offset};
  for (std::size_t axis = 0; axis < layout.shape.size(); ++axis) {
    for (const std::int64_t start : std::exchange(positions, {})) {
      for (std::int64_t i = 0; i < layout.shape[axis]; ++i) {
        positions.push_back(start + (i * layout.strides[axis]));
      }
    }
  }
  return positions;
}

void check_walk(const Layout& layout, bool writable, Random& random) {
  CAPTURE(layout.shape, layout.strides, layout.offset);
  const Shape want = positions_by_counting(layout);
  const std::int64_t first = random.below(want.size());
  Shape walked;
  for (std::int64_t i = 0; i < first; ++i) walked.push_back(layout.position(i));
  for_each_position(layout, first, std::ssize(want) - first, [&](auto p) { walked.push_back(p); });
  REQUIRE(walked == want);
  REQUIRE(std::ranges::min(want) >= 0);
  REQUIRE(std::ranges::max(want) + 1 == layout.extent());
  REQUIRE(layout.is_dense() == (want == axis_range(want[0], want[0] + std::ssize(want))));
  if (!writable) return;
  for (const DType dtype : {f32, f16}) {
    const Tensor dense = Fill::normal.generate(dtype, layout.shape, 1);
    std::vector<std::byte> buffer(layout.extent() * size_of(dtype));
    scatter_bytes(dense.storage(), layout, size_of(dtype), buffer.data());
    const Tensor view(dtype, layout, buffer);
    REQUIRE(view.values() == dense.values());
    REQUIRE(view.at(first) == dense.at(first));
  }
}

TEST_CASE("a walk visits a layout of each kind in row-major order") {
  Random random(1);
  for (const ViewKind& kind : view_kinds()) {
    CAPTURE(kind.name);
    int made = 0;
    for (int i = 0; i < 40; ++i) {
      Shape shape(random.below(6));
      for (std::int64_t& size : shape) size = random.between(1, 4);
      const std::optional<Layout> layout = kind.make(shape, random);
      if (!layout) continue;
      ++made;
      REQUIRE(layout->shape == shape);
      REQUIRE(*layout != Layout::dense(shape));
      check_walk(*layout, kind.writable, random);
    }
    CHECK(made > 0);
  }
}

TEST_CASE("layouts broadcast and transpose, and a tensor stays within its storage") {
  const Layout layout = Layout::dense({2, 1, 3});
  CHECK(layout.broadcast_to({4, 2, 5, 3}).strides == Shape{0, 3, 0, 1});
  CHECK(layout.transposed({2, 0, 1}) == Layout{{3, 2, 1}, {1, 3, 3}, 0});
  const std::vector<std::byte> six(6);
  CHECK_NOTHROW(Tensor(u8, Layout{{6}, {-1}, 5}, six));
  CHECK_THROWS_AS(Tensor(u8, Layout{{6}, {-1}, 4}, six), Error);
  CHECK_THROWS_AS(Tensor(u8, Layout{{6}, {1}, 1}, six), Error);
  CHECK_THROWS_AS(Tensor(f32, {2}, Numbers{1}), Error);
  CHECK_THROWS_AS(row(f32, {1}).at(1), Error);
  CHECK_THROWS_AS(element_count({1LL << 32, 1LL << 32}), Error);
}

TEST_CASE("a tensor can borrow memory, and keeps its owner alive") {
  auto owner = std::make_shared<std::vector<float>>(std::vector<float>{1, 2, 3, 4});
  const std::span<const std::byte> memory = std::as_bytes(std::span(*owner));
  const std::weak_ptr<const void> watched = owner;
  {
    const Tensor view(f32, {{2}, {2}, 1}, memory, std::exchange(owner, nullptr));
    CHECK(view.storage().data() == memory.data());
    CHECK(view.values() == Numbers{2, 4});
    CHECK_FALSE(watched.expired());
    CHECK_THROWS_AS(Tensor(f32, {{3}, {2}, 1}, memory, nullptr), Error);
  }
  CHECK(watched.expired());
}

constexpr std::int64_t draws = 6000;

Numbers sample(const Fill& fill, DType dtype = f32) {
  return fill.generate(dtype, {draws / 50, 50}, 7).values();
}

double share(const Numbers& values, bool (*has)(double)) {
  return static_cast<double>(std::ranges::count_if(values, has)) / draws;
}

std::set<double> distinct(Numbers values, double (*of)(double) = nullptr) {
  if (of != nullptr) std::ranges::transform(values, values.begin(), of);
  return {values.begin(), values.end()};
}

std::set<double> steps(int low, int high, double step = 1) {
  std::set<double> all;
  for (int i = low; i <= high; ++i) all.insert(i * step);
  return all;
}

TEST_CASE("each fill has the values that its name says") {
  const auto exponent = [](double x) { return std::logb(x); };
  CHECK(distinct(sample(Fill::zeros)) == steps(0, 0));
  CHECK(distinct(sample(Fill::ones)) == steps(1, 1));
  CHECK(distinct(sample(Fill::minus_ones)) == steps(-1, -1));
  CHECK(distinct(sample(Fill::small_integers)) == steps(-3, 3));
  CHECK(distinct(sample(Fill::halves)) == steps(-16, 16, 0.5));
  CHECK(distinct(sample(Fill::integers(-2, 9), i32)) == steps(-2, 9));
  CHECK(distinct(sample(Fill::binary(0.3))) == steps(0, 1));
  CHECK(distinct(sample(Fill::tiny), exponent) == steps(-30, -9));
  CHECK(distinct(sample(Fill::wide), exponent) == steps(-10, 9));
  CHECK(distinct(sample(Fill::whole_range), exponent) == steps(-126, 127));
  CHECK(distinct(sample(Fill::whole_range, f16), exponent) == steps(-14, 15));
  CHECK(distinct(sample(Fill::whole_range, i8)) == steps(-128, 127));
  CHECK(share(sample(Fill::tiny, f16), [](double x) { return std::abs(x) >= 0x1p-14; }) == 1);
  CHECK(share(sample(Fill::positive), [](double x) { return x >= 0.0625 && x <= 4; }) == 1);
  CHECK(share(sample(Fill::negative), [](double x) { return x <= -0.0625 && x >= -4; }) == 1);
  CHECK(share(sample(Fill::uniform(2, 3)), [](double x) { return x >= 2 && x <= 3; }) == 1);
  CHECK(share(sample(Fill::near_one), [](double x) { return std::abs(x - 1) <= 0.125; }) == 1);
  CHECK(distinct(sample(Fill::near_one)).contains(1 + 0x1p-23));
  CHECK(distinct(sample(Fill::near_one)).contains(1 - 0x1p-24));
  const auto clipped =
      distinct(sample(Fill::clipped(0.5, 2)), [](double x) { return std::abs(x); });
  CHECK((*clipped.begin() == 0.5 && *clipped.rbegin() == 2));
  CHECK(std::abs(share(sample(Fill::sparse(0.1)), [](double x) { return x != 0; }) - 0.1) < 0.02);
  CHECK_THROWS_AS(Fill::integers(1, 0), Error);
  CHECK_THROWS_AS(Fill::clipped(1, 0), Error);
}

TEST_CASE("each fill has the mean and the spread that its name says") {
  for (const auto& [fill, dtype, mean, spread] : {std::tuple{Fill::normal, f32, 0., 1.},
                                                  {Fill::normal, i32, 0, 40},
                                                  {Fill::normal, u8, 128, 40},
                                                  {Fill::large_mean, f32, 300, 1},
                                                  {Fill::gaussian(-5, 3), f64, -5, 3},
                                                  {Fill::binary(0.2), f32, 0.2, 0.4},
                                                  {Fill::uniform(0, 1), f32, 0.5, 0.2887}}) {
    CAPTURE(fill.name());
    double sum = 0;
    double squares = 0;
    for (const double x : sample(fill, dtype)) {
      sum += x - mean;
      squares += (x - mean) * (x - mean);
    }
    CHECK(std::abs(sum / draws) < 0.05 * spread);
    CHECK(std::abs(std::sqrt(squares / draws) - spread) < 0.05 * spread);
  }
}

TEST_CASE("the special fills hold their special values") {
  for (const DType dtype : {f64, f32, f16, bf16}) {
    const Format& format = format_of(dtype);
    const Numbers values = sample(Fill::special, dtype);
    for (const double x : {not_a_number, infinity, 0., format.ulp(0), format.largest}) {
      for (const double want : {x, -x}) {
        CHECK(std::ranges::any_of(values, [&](double got) { return identical(got, want); }));
      }
    }
  }
  const auto specials_in_a_row = [](const Fill& fill) {
    const Numbers values = sample(fill);
    Numbers counts(draws / 50);
    for (int i = 0; i < draws; ++i) counts[i / 50] += std::isfinite(values[i]) ? 0 : 1;
    return distinct(counts);
  };
  CHECK(specials_in_a_row(Fill::rare_special) == steps(0, 1));
  CHECK(share(sample(Fill::rare_special), [](double x) { return std::isnan(x); }) == 0.01);
  CHECK(specials_in_a_row(Fill::masked).contains(50));
  CHECK(*specials_in_a_row(Fill::masked).begin() < 15);
  CHECK(share(sample(Fill::masked), [](double x) { return x < infinity; }) == 1);
}

TEST_CASE("a fill depends on its key and the index alone, and is the same on every machine") {
  // The first number of SplitMix64 from a state of zero.
  CHECK(random_bits(0, 0) == 0xe220a8397b1dcdafULL);
  std::vector<std::uint64_t> digests;
  for (const Fill& fill : {Fill::normal, Fill::positive, Fill::small_integers, Fill::wide,
                           Fill::near_one, Fill::masked, Fill::special, Fill::rare_special}) {
    CAPTURE(fill.name());
    const Tensor whole = fill.generate(f64, {200, 50}, 7);
    const Tensor part = fill.generate(f64, {3, 50}, 7, 250);
    CHECK(std::ranges::equal(part.storage(), whole.storage().subspan(2000, 1200)));
    CHECK(!std::ranges::equal(part.storage(), fill.generate(f64, {3, 50}, 8, 250).storage()));
    std::uint64_t digest = 0;
    for (const double x : whole.values()) {
      digest = random_bits(digest, std::isnan(x) ? 0 : std::bit_cast<std::uint64_t>(x));
    }
    digests.push_back(digest % 1'000'000);
  }
  CHECK(digests ==
        std::vector<std::uint64_t>{750934, 820814, 781667, 588052, 313513, 569082, 521975, 107140});
}

}  // namespace
}  // namespace opdiff
