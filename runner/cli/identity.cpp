#include "runner/cli/identity.hpp"

#include <fmt/ranges.h>

#include <fstream>
#include <set>

#include "backend/pool.hpp"
#include "io/array.hpp"
#include "io/onnx/onnx.hpp"
#include "platform/system.hpp"
#include "tensor/random.hpp"

namespace opdiff {
namespace {

namespace fs = std::filesystem;

std::uint64_t file_digest(const fs::path& file, std::uint64_t digest = 0) {
  std::ifstream stream(file, std::ios::binary);
  std::string piece(1 << 20, '\0');
  while (stream.read(piece.data(), std::ssize(piece)).gcount() > 0)
    digest = digest_of(std::string_view(piece).substr(0, stream.gcount()), digest);
  return digest;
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

std::map<std::string, std::string> weight_digests(const Words& files) {
  std::map<std::string, std::string> digests;
  for (const fs::path file : files) {
    std::error_code missing;
    if (extension_of(file) != ".onnx" || !fs::is_regular_file(file, missing)) continue;
    // A sum, since the files may be links to names that differ between machines.
    std::optional<std::uint64_t> sum;
    for (const fs::path& data : OnnxModel(file).external_files())
      sum = sum.value_or(0) + file_digest(data);
    if (sum) digests[with_digest(file)] = fmt::format("{:08x}", *sum >> 32);
  }
  return digests;
}

/// Folders, devices, --shard, --jobs and --timeout are left out.
std::string selection_text(const RunSpec& spec) {
  const BackendChoice& choice = spec.backends;
  std::string text = spec.command;
  const auto add = [&](const char* option, const Words& words, auto... change) {
    for (std::string word : words) {
      ((word = change(word)), ...);
      if (!word.empty()) text += fmt::format(" {}{}", option, word);
    }
  };
  add("", spec.operands, with_digest);
  add("--backends ", choice.names, backend_name);
  // Each machine may have built its own.
  add("--plugin ", choice.plugins, [](const fs::path& file) { return file.filename().string(); });
  add("--set ", choice.settings);
  add("--filter ", sorted(spec.filter.globs));
  add("--tags ", sorted(spec.filter.tags));
  text += fmt::format(" --level {} --seed {}", to_string(spec.filter.level), spec.filter.seed);
  for (const auto& [name, sizes] : spec.graphs.dims)
    text += fmt::format(" --dim {}={}", name, fmt::join(sizes, ","));
  text += assignments_text("input", spec.graphs.inputs) + spec.own;
  add("--known ", choice.known_files, with_digest);
  if (choice.no_known) text += " --no-known";
  if (choice.tolerance)
    text +=
        fmt::format(" --rtol {} --atol {}", choice.tolerance->relative, choice.tolerance->absolute);
  add("--reference ", {choice.reference}, backend_name);
  return text;
}

}  // namespace

std::string with_digest(const std::string& word) {
  std::error_code missing;
  if (!fs::is_regular_file(word, missing)) return word;
  return fmt::format("{}@{:08x}", fs::path(word).filename().string(), file_digest(word) >> 32);
}

std::string assignments_text(const char* option, Words assignments) {
  std::string text;
  for (const std::string& word : sorted(std::move(assignments)))
    text += fmt::format(" --{} {}", option, assignment_with_digest(word));
  return text;
}

Head head_of(const RunSpec& spec, bool identified) {
  Named named{.backends = spec.backends.names,
              .filters = spec.filter.globs,
              .allow_partial = spec.allow_partial};
  std::erase(named.backends, spec.backends.reference);
  for (const fs::path file : spec.graphs.files) named.files.push_back(file.stem());
  return {.version = version(),
          .command = spec.command,
          .selection = identified ? selection_text(spec) : "",
          .shard = spec.shard,
          .seed = spec.filter.seed,
          .level = to_string(spec.filter.level),
          .verdict = verdict_text(spec.backends.tolerance, spec.backends.reference),
          .weights = weight_digests(identified ? spec.graphs.files : Words{}),
          .named = {named}};
}

std::string build_digest(const Words& plugins) {
  std::error_code missing;
  const std::set<fs::path> own(fs::directory_iterator(module_folder(), missing), {});
  std::uint64_t digest = file_digest(own_library(), file_digest(own_executable()));
  for (const fs::path& file : own) digest = file_digest(file, digest);
  for (const std::string& plugin : plugins) digest = file_digest(plugin, digest);
  return fmt::format("{:08x}", digest >> 32);
}

}  // namespace opdiff
