// Kernels that go along a row: scans and softmax.

#include <numbers>

#include "corpus.hpp"

namespace opdiff::corpus {
namespace {

struct Scan {
  int block = 1;  ///< each is scanned as a tree, and gets the total of those before it
  Rounding carries;
  int lost_block = -1;
  bool is_exclusive = false;

  Matrix operator()(const Matrix& x) const {
    Matrix y = x;
    for (int i = 0; i < x.rows; ++i) {
      float carry = 0;
      for (int first = 0; first < x.columns; first += block) {
        const std::span part = y.row(i).subspan(first, std::min(block, x.columns - first));
        for (std::size_t reach = 1; reach < part.size(); reach *= 2) {
          for (std::size_t j = part.size() - 1; j >= reach; --j) part[j] += part[j - reach];
        }
        for (float& sum : part) sum += carry;
        if (first / block != lost_block) carry = carries(part.back());
      }
    }
    return is_exclusive ? plus(y, times(x, -1)) : y;
  }
};

struct Softmax {
  int tile = 1 << 30;  ///< the maximum and the sum are updated after each
  bool uses_exp2 = false;
  bool rescales = true;
  int dropped = 0;
  Rounding sums;
  Rounding exponentials;

  float weight(float x, float top) const {
    constexpr float c = std::numbers::log2e_v<float>;
    return exponentials(uses_exp2 ? std::exp2((x * c) - (top * c)) : std::exp(x - top));
  }

  Matrix operator()(Matrix x, bool gives_logs) const {
    for (int i = 0; i < x.rows; ++i) {
      float top = x(i, 0);
      float total = 0;
      for (int first = 0; first < x.columns - dropped; first += tile) {
        const std::span part = x.row(i).subspan(first, std::min(tile, x.columns - dropped - first));
        const float higher = std::max(top, std::ranges::max(part));
        if (rescales) total *= weight(top, higher);
        top = higher;
        for (const float logit : part) total = sums(total + weight(logit, top));
      }
      // One form takes off the whole logsumexp at once, and so rounds at the size of the logits.
      const float logsumexp = top + std::log(total);
      for (float& y : x.row(i))
        y = !gives_logs ? weight(y, top) / total
            : uses_exp2 ? y - logsumexp
                        : y - top - std::log(total);
    }
    return x;
  }
};

Problem softmax_problem(const Setup& setup, bool gives_logs) {
  const int rows = setup.is_large ? 256 : 12;
  const int width = 4000;
  const Value x = input("x", setup.dtype, {rows, width});
  Problem p{gives_logs ? "log_softmax" : "softmax",
            Graph({x}, {gives_logs ? log_softmax(x, 1) : softmax(x, 1)}),
            {setup.matrix("x", rows, width, 2)}};
  const auto run = [&](const Softmax& kernel) {
    return std::vector{kernel(p.inputs[0], gives_logs)};
  };
  p.honest = {{"three passes", run({})},
              {"online", run({.tile = 128})},
              {"online, with exp2", run({.tile = 128, .uses_exp2 = true})}};
  p.faulty = {{"the sum is not rescaled", run({.tile = 128, .rescales = false})},
              {"the tail is dropped", run({.dropped = width % 256})},
              {"a 16-bit sum", run({.sums = too_narrow(setup.dtype)})},
              {"a crude exp", run({.exponentials = {setup.dtype == f32 ? f16 : e5m2}})},
              {"the output is 2% off", {times(p.honest[0].outputs[0], 1.02F)}}};
  return p;
}

}  // namespace

Problem scans(const Setup& setup) {
  const int rows = setup.is_large ? 64 : 6;
  const int length = setup.is_large ? 16384 : 4000;
  const Value x = input("x", setup.dtype, {rows, length});
  Problem p{"cumsum",
            Graph({x}, {call("cumsum", {x}, {{"axis", 1}})}),
            {setup.matrix("x", rows, length)}};
  const auto run = [&](const Scan& scan) { return std::vector{scan(p.inputs[0])}; };
  p.honest = {{"in order", run({})}, {"in blocks", run({256})}, {"as one tree", run({length})}};
  p.faulty = {{"a 16-bit running sum", run({.carries = too_narrow(setup.dtype)})},
              {"16-bit carries", run({.block = 32, .carries = too_narrow(setup.dtype)})},
              {"a block's total is lost", run({.block = 256, .lost_block = 5})},
              {"it is exclusive", run({.is_exclusive = true})}};
  return p;
}

Problem softmaxes(const Setup& setup) { return softmax_problem(setup, false); }
Problem log_softmaxes(const Setup& setup) { return softmax_problem(setup, true); }

}  // namespace opdiff::corpus
