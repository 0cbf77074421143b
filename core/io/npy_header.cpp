#include <nlohmann/json.hpp>

#include "io/json_reader.hpp"
#include "io/npy.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

/// The few Python literals that a header holds differ from JSON only in their spelling.
nlohmann::ordered_json as_json(std::string_view python) {
  constexpr std::string_view from = "'()TF";
  constexpr std::string_view to = "\"[]tf";
  std::string json;
  for (const char letter : python) {
    if (letter == ')' || letter == '}') json.erase(json.find_last_not_of(", \n") + 1);
    const bool ends_long =
        letter == 'L' && json.find_last_of("0123456789") + 1 == json.size();  // Python 2
    const std::size_t at = from.find(letter);
    if (!ends_long) json += at == std::string_view::npos ? letter : to[at];
  }
  return nlohmann::ordered_json::parse(json, nullptr, false);
}

void parse_descr(const std::string_view descr, NpyHeader& header) {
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

}  // namespace

NpyHeader parse_npy_header(std::string_view text) {
  const nlohmann::ordered_json json = as_json(text);
  const JsonPlace top(json, "its header is damaged:");
  top.allow_keys({"descr", "fortran_order", "shape"});
  require(!top["descr"].is_list(), "it holds records, not plain numbers");
  NpyHeader header{.fortran_order = top["fortran_order"].flag()};
  parse_descr(top["descr"].text(), header);
  for (const JsonPlace& size : top["shape"].items())
    header.shape.push_back(static_cast<std::int64_t>(size.count()));
  require(header.shape.size() <= max_rank, "it has more than {} axes", max_rank);
  return header;
}

}  // namespace opdiff
