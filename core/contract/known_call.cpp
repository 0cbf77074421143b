// The keys `call` and `where` of a known issue: which calls it is about.

#include <regex>

#include "backend/signature.hpp"
#include "contract/known.hpp"
#include "io/json_reader.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

constexpr std::size_t longest_pattern = 4096;

/// What one search may use.
struct SearchBudget {
  struct Spent {};
  static constexpr std::intptr_t stack_bytes = 4 << 20;

  static std::intptr_t stack() {
    return reinterpret_cast<std::intptr_t>(__builtin_frame_address(0));
  }
  void spend() {
    if (--steps < 0 || std::abs(stack_start - stack()) > stack_bytes) throw Spent{};
  }

  std::int64_t steps = 30'000'000;
  std::intptr_t stack_start = stack();
};

/// std::regex backtracks by recursion, with no limit on either. But it compares or assigns an
/// iterator at each step, so the iterator can stop it.
class MeteredIterator {
 public:
  using iterator_category = std::bidirectional_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = const char&;

  MeteredIterator() = default;
  MeteredIterator(const char* at, SearchBudget& budget) : at_(at), budget_(&budget) {}
  MeteredIterator(const MeteredIterator&) = default;
  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): it owns nothing
  MeteredIterator& operator=(const MeteredIterator& other) {
    at_ = other.at();
    budget_ = other.budget_;
    return *this;
  }

  bool operator==(const MeteredIterator& other) const { return at() == other.at_; }
  reference operator*() const { return *at_; }
  MeteredIterator& operator++() { return ++at_, *this; }
  MeteredIterator& operator--() { return --at_, *this; }
  MeteredIterator operator++(int) { return {at_++, *budget_}; }
  MeteredIterator operator--(int) { return {at_--, *budget_}; }

 private:
  const char* at() const {
    if (budget_ != nullptr) budget_->spend();
    return at_;
  }

  const char* at_ = nullptr;
  SearchBudget* budget_ = nullptr;
};

CallTest pattern_test(const JsonPlace& call, const std::string& name) {
  const std::regex pattern = call.checked([&] {
    require(call.text().size() <= longest_pattern, "it is longer than the limit of {} characters",
            longest_pattern);
    return std::regex(call.text());
  });
  return [pattern, name, place = call.place()](const Program&, const std::string& signature) {
    SearchBudget budget;
    try {
      return std::regex_search(MeteredIterator(signature.data(), budget),
                               MeteredIterator(signature.data() + signature.size(), budget),
                               pattern);
    } catch (const SearchBudget::Spent&) {
      throw CostlyPattern(fmt::format(
          "{}: the pattern of the known issue '{}' needs too {} for the call '{:.200}'. Avoid "
          "repeats inside repeats, such as (.*)*, and start it with ^ or a word",
          place, name, budget.steps < 0 ? "many steps" : "much stack", signature));
    }
  };
}

/// One comparison of a `where`, such as "stride(0,1) > size(0,2) * 4".
class LayoutComparison {
 public:
  explicit LayoutComparison(const std::string& text) {
    const std::size_t sign = text.find_first_of("<>=!");
    require(sign != std::string::npos, "'{}' compares nothing", text);
    relation_ = text.substr(sign, text[sign + 1] == '=' ? 2 : 1);
    require(relation_ != "=" && relation_ != "!", "'{}' needs <, <=, ==, !=, >= or >", text);
    left_ = factors_of(text.substr(0, sign));
    right_ = factors_of(text.substr(sign + relation_.size()));
  }

  /// False if it names a tensor or an axis that the call lacks.
  bool holds(const Program& program) const {
    const double left = product(left_, program);
    const double right = product(right_, program);
    if (std::isnan(left) || std::isnan(right)) return false;
    if (relation_ == "!=") return left != right;
    return relation_.find(left < right ? '<' : left > right ? '>' : '=') != std::string::npos;
  }

  static std::vector<std::string> split(const std::string& text, const std::string& separator) {
    std::vector<std::string> parts;
    for (std::size_t start = 0; start <= text.size();) {
      const std::size_t end = std::min(text.find(separator, start), text.size());
      parts.push_back(text.substr(start, end - start));
      start = end + separator.size();
    }
    return parts;
  }

 private:
  struct Factor {
    std::string function;     ///< "size", "stride", "groups", or empty for a number
    std::int64_t number = 0;  ///< for a function, the tensor
    std::string axis;         ///< a number, "axis", or empty for the whole tensor
    char operation = '*';     ///< what joins it to those before it
  };

  static std::vector<Factor> factors_of(const std::string& text) {
    static const std::regex form(
        R"((-?\d{1,18})|(size|stride)\((-?\d{1,4})(?:,(-?\d|axis))?\)|groups)");
    std::vector<Factor> factors;
    for (std::size_t start = 0; start <= text.size();) {
      const std::size_t end = std::min(text.find_first_of("*/%", start), text.size());
      std::string word = text.substr(start, end - start);
      std::erase(word, ' ');
      std::smatch m;
      require(
          word.size() < 64 && std::regex_match(word, m, form) && (m[2] != "stride" || m[4].matched),
          "'{:.64}' is not a number, groups, size(TENSOR), size(TENSOR,AXIS) or "
          "stride(TENSOR,AXIS)",
          word);
      factors.push_back(word == "groups" ? Factor{word}
                                         : Factor{m[2], std::stoll(m[m[1].matched ? 1 : 3]), m[4]});
      if (start > 0) factors.back().operation = text[start - 1];
      start = end + 1;
    }
    return factors;
  }

  /// NaN if the call has no such thing.
  static double value_of(const Factor& factor, const Program& program) {
    if (factor.function.empty()) return static_cast<double>(factor.number);
    const Attributes& attributes = program.graph.nodes()[0].attributes;
    if (factor.function == "groups")
      return attributes.entries().contains("groups")
                 ? static_cast<double>(attributes.integer("groups"))
                 : 1;
    const auto within = [](std::int64_t& index, std::int64_t count) {
      index += index < 0 ? count : 0;
      return index >= 0 && index < count;
    };
    const std::vector<Layout> layouts = layouts_of(program);
    std::int64_t tensor = factor.number;
    if (!within(tensor, std::ssize(layouts))) return NAN;
    const Layout& layout = layouts[tensor];
    if (factor.axis.empty()) return static_cast<double>(element_count(layout.shape));
    if (factor.axis == "axis" && !attributes.entries().contains("axis")) return NAN;
    std::int64_t axis = factor.axis == "axis" ? attributes.integer("axis") : std::stoi(factor.axis);
    if (!within(axis, std::ssize(layout.shape))) return NAN;
    return static_cast<double>((factor.function == "size" ? layout.shape : layout.strides)[axis]);
  }

  static double product(const std::vector<Factor>& factors, const Program& program) {
    double result = 1;
    for (const Factor& factor : factors) {
      const double x = value_of(factor, program);
      result = factor.operation == '*'   ? result * x
               : factor.operation == '/' ? std::trunc(result / x)
                                         : std::fmod(result, x);
    }
    return result;
  }

  std::vector<Factor> left_, right_;
  std::string relation_;
};

CallTest where_test(const JsonPlace& condition) {
  std::vector<LayoutComparison> choices;
  for (const std::string& text : LayoutComparison::split(condition.text(), " or "))
    choices.push_back(condition.checked([&] { return LayoutComparison(text); }));
  return [choices](const Program& program, const std::string&) {
    return std::ranges::any_of(choices, [&](const auto& one) { return one.holds(program); });
  };
}

}  // namespace

CallTest call_test_of(const JsonPlace& entry) {
  std::vector<CallTest> tests;
  if (entry.has("call")) tests.push_back(pattern_test(entry["call"], entry["name"].text()));
  for (const JsonPlace& condition : entry.optional_items("where"))
    tests.push_back(where_test(condition));
  if (tests.empty()) return {};
  return [tests](const Program& program, const std::string& signature) {
    return std::ranges::all_of(tests, [&](const auto& test) { return test(program, signature); });
  };
}

}  // namespace opdiff
