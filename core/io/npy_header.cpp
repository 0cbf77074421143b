#include <algorithm>
#include <charconv>
#include <set>

#include "io/npy.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

/// The few Python literals that a header holds.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  bool at_end() {
    skip_blanks();
    return rest_.empty();
  }

  bool take(std::string_view word) {
    skip_blanks();
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  void expect(std::string_view word) {
    if (!take(word)) refuse(fmt::format("'{}'", word));
  }

  std::string_view text() {
    const char quote = take("'") ? '\'' : take("\"") ? '"' : '\0';
    const std::size_t end = rest_.find(quote);
    if (quote == '\0' || end == std::string_view::npos) refuse("text in quotes");
    const std::string_view inside = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return inside;
  }

  bool flag() {
    if (take("True")) return true;
    if (!take("False")) refuse("True or False");
    return false;
  }

  std::int64_t size() {
    skip_blanks();
    std::int64_t number = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), number);
    if (error != std::errc{} || number < 0) refuse("a size");
    rest_.remove_prefix(end - rest_.data());
    take("L");  // as Python 2 wrote it
    return number;
  }

  /// Calls `item` for each item up to `closer`. A comma may follow the last.
  template <class Item>
  void items(std::string_view closer, Item item) {
    while (!take(closer)) {
      item();
      if (!take(",")) return expect(closer);
    }
  }

  [[noreturn]] void refuse(const std::string& wanted) const {
    throw Error(
        fmt::format("its header is damaged: {} should come at {:?}", wanted, rest_.substr(0, 24)));
  }

 private:
  void skip_blanks() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  std::string_view rest_;
};

void parse_descr(Scanner& scanner, NpyHeader& header) {
  require(!scanner.take("["), "it holds records, not plain numbers");
  const std::string_view descr = scanner.text();
  std::string_view code = descr;
  header.big_endian = code.starts_with('>');
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  require(!code.starts_with('O'),
          "it holds pickled Python objects, which are never loaded; save an array of numbers");
  if (code == "?") code = "b1";
  require(code.size() == 2 && code.find_first_of("fiubV") == 0 && code.find_first_of("1248") == 1,
          "its dtype {:?} is not one that opdiff has", descr.substr(0, 24));
  header.kind = code[0];
  header.item_size = code[1] - '0';
}

Shape parse_shape(Scanner& scanner) {
  Shape shape;
  scanner.expect("(");
  scanner.items(")", [&] {
    shape.push_back(scanner.size());
    require(shape.size() <= max_rank, "it has more than {} axes", max_rank);
  });
  return shape;
}

}  // namespace

NpyHeader parse_npy_header(std::string_view text) {
  Scanner scanner(text);
  NpyHeader header;
  std::set<std::string_view> missing{"descr", "fortran_order", "shape"};
  scanner.expect("{");
  scanner.items("}", [&] {
    const std::string_view key = scanner.text();
    require(missing.erase(key) == 1, "its header has the unknown or repeated key {:?}",
            key.substr(0, 24));
    scanner.expect(":");
    if (key == "descr") parse_descr(scanner, header);
    if (key == "fortran_order") header.fortran_order = scanner.flag();
    if (key == "shape") header.shape = parse_shape(scanner);
  });
  if (!scanner.at_end()) scanner.refuse("the end");
  if (!missing.empty()) throw Error(fmt::format("its header lacks '{}'", *missing.begin()));
  return header;
}

}  // namespace opdiff
