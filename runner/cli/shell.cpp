#include "runner/cli/shell.hpp"

#include <fmt/format.h>

#include <boost/algorithm/string.hpp>

namespace opdiff {
namespace {

std::string with_option(const char* option, const Words& values) {
  std::string line;
  for (const std::string& value : values) line += fmt::format(" {}{}", option, shell_word(value));
  return line;
}

/// A file's name may hold a pattern's signs.
std::string glob_for(const TrialId& id) {
  std::string glob;
  for (const char letter : id.text())
    glob.append(boost::is_any_of("*?[\\")(letter) ? "\\" : "") += letter;
  return glob;
}

}  // namespace

std::string shell_word(const std::string& word) {
  const bool plain = boost::all(word, boost::is_alnum() || boost::is_any_of("_-.,:=+/"));
  return plain && !word.empty() ? word : "'" + boost::replace_all_copy(word, "'", "'\\''") + "'";
}

std::string backend_words(const BackendChoice& choice, double timeout, const std::string& backend) {
  return with_option("--backends ", {backend}) + with_option("--plugin ", choice.plugins) +
         with_option("--set ", choice.settings) + with_option("--known ", choice.known_files) +
         (timeout < default_timeout ? fmt::format(" --timeout {}", timeout) : "") +
         (choice.no_known ? " --no-known" : "");
}

std::string repeat_line(const RunSpec& spec, double timeout, const TrialId& id,
                        const std::string& backend) {
  const GraphFiles& graphs = spec.graphs;
  const BackendChoice& choice = spec.backends;
  // Each file named must be judged. But a size or an input that no file has is an error.
  Words files = graphs.files;
  if (graphs.dims.empty() && graphs.inputs.empty())
    std::erase_if(files,
                  [&](const std::filesystem::path& file) { return file.stem() != id.name(); });
  std::string line =
      spec.command == "check" && graphs.files.empty() ? "runner" : "runner " + spec.command;
  line += with_option("", files) + backend_words(choice, timeout, backend) +
          with_option("--filter ", {glob_for(id)}) + fmt::format(" --seed {}", spec.filter.seed);
  if (spec.filter.level != Level::quick)
    line += with_option("--level ", {to_string(spec.filter.level)});
  for (const auto& [name, sizes] : graphs.dims) {
    for (const std::int64_t size : sizes)
      line += with_option("--dim ", {fmt::format("{}={}", name, size)});
  }
  line += with_option("--input ", graphs.inputs);
  if (choice.tolerance)
    line +=
        fmt::format(" --rtol {} --atol {}", choice.tolerance->relative, choice.tolerance->absolute);
  if (!choice.reference.empty()) line += with_option("--reference ", {choice.reference});
  return spec.allow_partial ? line + " --allow-partial" : line;
}

std::string replay_line(const BackendChoice& choice, const std::string& folder) {
  return "runner replay " + shell_word(folder.starts_with('-') ? "./" + folder : folder) +
         with_option("--plugin ", choice.plugins) + with_option("--known ", choice.known_files);
}

}  // namespace opdiff
