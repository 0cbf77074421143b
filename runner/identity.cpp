#include "runner/identity.hpp"

#include <fmt/ranges.h>

#include <boost/algorithm/string/predicate.hpp>
#include <cstring>
#include <fstream>
#include <set>

#include "backend/pool.hpp"
#include "onnx/onnx.hpp"
#include "tensor/random.hpp"

namespace opdiff {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

std::uint64_t file_digest(const fs::path& file, std::uint64_t digest = 0) {
  std::ifstream stream(file, std::ios::binary);
  std::string piece(1 << 20, '\0');
  while (stream.read(piece.data(), std::ssize(piece)).gcount() > 0)
    digest = digest_of(std::string_view(piece).substr(0, stream.gcount()), digest);
  return digest;
}

/// Such as "model.onnx@1f3a9c02". Any other word stays as it is.
std::string with_digest(const std::string& word) {
  std::error_code missing;
  if (!fs::is_regular_file(word, missing)) return word;
  return fmt::format("{}@{:08x}", fs::path(word).filename().string(), file_digest(word) >> 32);
}

std::string assignment_with_digest(const std::string& word) {
  const std::size_t value = word.find('=') + 1;
  // One array of a file may be named after a colon.
  std::error_code missing;
  const std::size_t end = fs::exists(word.substr(value), missing)
                              ? word.size()
                              : std::clamp(word.rfind(':'), value, word.size());
  return word.substr(0, value) + with_digest(word.substr(value, end - value)) + word.substr(end);
}

Words sorted(Words words) {
  std::ranges::sort(words);
  return words;
}

}  // namespace

std::uint64_t digest_of(std::string_view bytes, std::uint64_t start) {
  std::uint64_t digest = random_bits(start, bytes.size());
  for (std::uint64_t word = 0; bytes.size() >= sizeof word; bytes.remove_prefix(sizeof word)) {
    std::memcpy(&word, bytes.data(), sizeof word);
    digest = random_bits(digest, word);
  }
  return random_key(digest, bytes);
}

std::map<std::string, std::string> weight_digests(const Options& options) {
  std::map<std::string, std::string> digests;
  for (const fs::path& file : graph_files(options)) {
    std::error_code missing;
    if (!boost::iequals(file.extension().string(), ".onnx") || !fs::is_regular_file(file, missing))
      continue;
    // A sum, since the files may be links to names that differ between machines.
    std::optional<std::uint64_t> sum;
    for (const fs::path& data : OnnxModel(file).external_files())
      sum = sum.value_or(0) + file_digest(data);
    if (sum) digests[with_digest(file)] = fmt::format("{:08x}", *sum >> 32);
  }
  return digests;
}

std::string selection_text(const Options& o) {
  std::string text = o.command;
  const auto add = [&](const char* option, const Words& words, auto... change) {
    for (std::string word : words) {
      ((word = change(word)), ...);
      if (!word.empty()) text += fmt::format(" {}{}", option, word);
    }
  };
  add("", o.operands, with_digest);
  add("--backends ", o.backends, backend_name);
  // Each machine may have built its own.
  add("--plugin ", o.plugins, [](const fs::path& file) { return file.filename().string(); });
  add("--set ", o.settings);
  add("--filter ", sorted(o.filters));
  add("--tags ", sorted(o.tags));
  text += fmt::format(" --level {} --seed {}", to_string(o.level), o.seed);
  for (const auto& [name, sizes] : o.dims)
    text += fmt::format(" --dim {}={}", name, fmt::join(sizes, ","));
  add("--input ", sorted(o.inputs), assignment_with_digest);
  add("--output ", sorted(o.outputs), assignment_with_digest);
  add("--contract ", {o.contract}, with_digest);
  add("--dtype ", o.dtypes, [](const std::string& name) { return to_string(parse_dtype(name)); });
  add("--range ", {o.range});
  if (o.graphs) text += fmt::format(" --graphs {}", *o.graphs);
  if (o.seconds) text += fmt::format(" --seconds {}", *o.seconds);
  add("--known ", o.known_files, with_digest);
  if (o.no_known) text += " --no-known";
  if (o.tolerance)
    text += fmt::format(" --rtol {} --atol {}", o.tolerance->relative, o.tolerance->absolute);
  add("--reference ", {o.reference}, backend_name);
  return text;
}

std::string build_digest(const Options& options) {
  std::error_code missing;
  const std::set<fs::path> own(fs::directory_iterator(module_folder(), missing), {});
  std::uint64_t digest = file_digest("/proc/self/exe");
  for (const fs::path& file : own) digest = file_digest(file, digest);
  for (const std::string& plugin : options.plugins) digest = file_digest(plugin, digest);
  return fmt::format("{:08x}", digest >> 32);
}

}  // namespace opdiff
