// Einstein's summation, as matrix products from left to right.

#include <cctype>
#include <map>

#include "graph/idioms.hpp"

namespace opdiff {
namespace {

/// A value with a label for each axis. Those that "..." stands for have digits.
struct Labelled {
  Value x;
  std::string labels;

  bool has(char label) const { return labels.find(label) != std::string::npos; }
  std::int64_t axis_of(char label) const { return static_cast<std::int64_t>(labels.find(label)); }
  Value in_order(const std::string& wanted) const {
    Shape order;
    for (const char label : wanted) order.push_back(axis_of(label));
    return transpose(x, order);
  }
  Shape sizes(const std::string& wanted) const {
    Shape shape;
    for (const char label : wanted) shape.push_back(x.shape()[axis_of(label)]);
    return shape;
  }
};

constexpr std::string_view dotted_labels = "76543210";

/// `term`, with `dotted` labels in place of its "...".
std::string spelled_out(std::string term, std::size_t dotted) {
  const std::size_t dots = term.find("...");
  if (dots != std::string::npos) term.erase(dots, 3);
  require(std::ranges::all_of(term, [](unsigned char c) { return std::isalpha(c) != 0; }),
          "an equation has letters, and in each term at most one '...'");
  if (dots != std::string::npos) term.insert(dots, dotted_labels.substr(max_rank - dotted));
  return term;
}

/// A label that comes twice takes the diagonal.
Labelled without_repeats(Labelled term) {
  for (std::int64_t axis = term.x.rank() - 1; axis > 0; --axis) {
    const char label = term.labels[axis];
    const std::int64_t first = term.axis_of(label);
    if (first == axis) continue;
    const std::int64_t size = term.x.shape()[axis];
    require(term.x.shape()[first] == size, "the sizes of '{}' differ", label);
    Shape shape = reduced_shape(term.x.shape(), {first, axis}, false);
    shape.push_back(size * size);
    const Value squares =
        reshape(transpose(term.x, order_with_last(term.x.rank(), {first, axis})), shape);
    term.labels.erase(axis, 1).erase(first, 1).push_back(label);
    return without_repeats({take(squares, squares.rank() - 1, 0, size, size + 1), term.labels});
  }
  return term;
}

/// Sums over the labels that are not `kept`.
Labelled summed(Labelled term, const std::string& kept) {
  const auto is_dropped = [&](char label) { return kept.find(label) == std::string::npos; };
  Shape axes;
  for (const char label : term.labels) {
    if (is_dropped(label)) axes.push_back(term.axis_of(label));
  }
  std::erase_if(term.labels, is_dropped);
  return {axes.empty() ? term.x : sum(term.x, axes), term.labels};
}

Labelled contracted(Labelled a, Labelled b, const std::string& kept) {
  a = summed(a, kept + b.labels);
  b = summed(b, kept + a.labels);
  std::string batch;
  std::string rows;
  std::string inner;
  std::string columns;
  for (const char label : a.labels)
    (!b.has(label) ? rows : kept.find(label) != std::string::npos ? batch : inner) += label;
  std::ranges::copy_if(b.labels, std::back_inserter(columns), [&](char l) { return !a.has(l); });
  const auto matrices = [&](const Labelled& term, const std::string& first,
                            const std::string& second) {
    Shape shape = term.sizes(batch);
    shape.insert(shape.end(),
                 {element_count(term.sizes(first)), element_count(term.sizes(second))});
    return reshape(term.in_order(batch + first + second), shape);
  };
  Shape shape = a.sizes(batch + rows);
  std::ranges::copy(b.sizes(columns), std::back_inserter(shape));
  return {reshape(matmul(matrices(a, rows, inner), matrices(b, inner, columns)), shape),
          batch + rows + columns};
}

/// An axis of size 1 broadcasts against longer ones of its label, so it is dropped.
void drop_broadcast_axes(std::vector<Labelled>& terms) {
  std::map<char, std::int64_t> sizes;
  for (const Labelled& term : terms) {
    for (const char label : term.labels) {
      std::int64_t& size = sizes.try_emplace(label, 1).first->second;
      size = broadcast_shapes({size}, term.sizes({label}))[0];
    }
  }
  for (Labelled& term : terms) {
    std::string labels = term.labels;
    std::erase_if(labels, [&](char label) { return term.sizes({label})[0] != sizes[label]; });
    term = {reshape(term.x, term.sizes(labels)), labels};
  }
}

Values einsum(const Values& in, const Attributes& a) {
  std::string equation = a.text("equation");
  std::erase(equation, ' ');
  const std::size_t arrow = equation.find("->");
  std::string left = equation.substr(0, arrow) + ",";
  require(std::ranges::count(left, ',') == std::ssize(in),
          "'{}' is not an equation for {} operands", equation, in.size());
  std::vector<Labelled> terms;
  std::string all;
  std::size_t dotted = 0;
  for (const Value& x : in) {
    const std::string term = left.substr(0, left.find(','));
    left.erase(0, term.size() + 1);
    const std::size_t spare =
        x.shape().size() - std::min(x.shape().size(), spelled_out(term, 0).size());
    const std::string labels = spelled_out(term, spare);
    require(labels.size() == x.shape().size(), "'{}' does not suit an operand of rank {}", term,
            x.rank());
    terms.push_back(without_repeats({x, labels}));
    all += labels;
    dotted = std::max(dotted, spare);
  }
  // With no arrow, the result has the letters that come once, in alphabetical order.
  std::string result = arrow == std::string::npos ? "..." : equation.substr(arrow + 2);
  for (char label = 'A'; label <= 'z' && arrow == std::string::npos; ++label) {
    if (std::ranges::count(all, label) == 1) result += label;
  }
  result = spelled_out(result, dotted);
  for (const char label : result) {
    require(std::ranges::count(result, label) == 1 && all.find(label) != std::string::npos,
            "the result's '{}' must come once, and be in an operand", label);
  }
  drop_broadcast_axes(terms);
  Labelled total = terms[0];
  for (std::size_t i = 1; i < terms.size(); ++i) {
    std::string kept = result;
    for (const Labelled& later : std::span(terms).subspan(i + 1)) kept += later.labels;
    total = contracted(total, terms[i], kept);
  }
  return {summed(total, result).in_order(result)};
}

}  // namespace

std::vector<Op> einsum_ops() {
  return {{.name = "einsum",
           .operands = {"x..."},
           .attributes = {{"equation", "...ij,...jk"}},
           .define = einsum}};
}

}  // namespace opdiff
