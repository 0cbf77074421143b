#include "runner/cli/options.hpp"

#include <boost/lexical_cast/try_lexical_convert.hpp>

#include "platform/system.hpp"
#include "tensor/text.hpp"
#include "trial/covering.hpp"

namespace opdiff {

const std::vector<Option>& shared_options() {
  constexpr bool repeats = true;
  constexpr bool is_input = true;
  // clang-format off
  static const std::vector<Option> all{
    {"backends", "A,B:1", "the backends, each with a device if not 0 (default: all that are available)", repeats},
    {"filter", "GLOB", "only trials whose id matches; may repeat", repeats},
    {"tags", "A,B", "only trials that have all these tags", repeats},
    {"level", "LEVEL", "quick (the default), full or huge"},
    {"seed", "N", "picks the data and the sampled variants (default: 1)"},
    {"dim", "NAME=N,M", "the sizes of a symbolic dimension in a graph file; may repeat", repeats},
    {"input", "NAME=FILE", "an input's values, from .npy, .npz, .safetensors or .pb; may repeat", repeats, is_input},
    {"shard", "I/N", "do only part I of N (default: this rank's, under mpirun or srun)"},
    {"jobs", "N", "worker processes (default: one for each core, up to 8)"},
    {"timeout", "SECONDS", "for a backend's part in one trial (default: 300, or 3600 at --level huge)"},
    {"set", "B.KEY=VALUE", "a backend's setting, such as cuda.tf32=on; may repeat", repeats},
    {"plugin", "F.so", "load a backend; may repeat", repeats, is_input},
    {"known", "FILE", "add a file of known issues; may repeat", repeats, is_input},
    {"no-known", nullptr, "leave out the known issues that ship with the backends"},
    {"rtol", "X", "judge by a relative tolerance, not by derived bounds"},
    {"atol", "X", "judge by an absolute tolerance, not by derived bounds"},
    {"reference", "BACKEND", "judge the other backends by this one's outputs"},
    {"allow-partial", nullptr, "accept a named graph of which only a part was judged"},
    {"json", "FILE", "write the report"},
    {"junit", "FILE", "write the report as JUnit XML"},
    {"html", "FILE", "write the report as one web page"},
    {"resume", nullptr, "go on with a run that had the same options, and was killed or interrupted"},
    {"in-process", nullptr, "run the backends in this process, for a debugger"},
    {"out", "DIR", "save each shrunk failure as a folder, for `runner replay`"},
    {"no-shrink", nullptr, "leave failures as they are"}};
  // clang-format on
  return all;
}

std::optional<Rank> rank_of(const Arguments& arguments) {
  const bool shares =
      arguments.takes("shard") && arguments.command->name != std::string_view("list");
  return shares ? rank_of_process() : std::nullopt;
}

BackendChoice backend_choice(const Arguments& arguments) {
  BackendChoice choice{.names = arguments.list("backends"),
                       .plugins = arguments.all("plugin"),
                       .settings = arguments.all("set"),
                       .known_files = arguments.all("known"),
                       .no_known = arguments.has("no-known"),
                       .reference = arguments.text("reference"),
                       .local_rank = rank_of(arguments).value_or(Rank{}).local};
  if (arguments.has("rtol") || arguments.has("atol")) {
    const auto [relative, absolute] = choice.tolerance.emplace(
        Tolerance{arguments.number("rtol").value_or(0), arguments.number("atol").value_or(0)});
    require(relative >= 0 && absolute >= 0 && std::isfinite(relative + absolute),
            "--rtol and --atol must be finite and not negative");
  }
  if (!choice.reference.empty() && !choice.names.empty()) {
    std::erase(choice.names, choice.reference);
    choice.names.insert(choice.names.begin(), choice.reference);
  }
  return choice;
}

WorkerOptions worker_options(const Arguments& arguments) {
  const std::optional<Rank> rank = rank_of(arguments);
  const std::int64_t jobs =
      arguments.integer("jobs").value_or(std::min({usable_cores(), rank ? rank->cores : 8, 8}));
  require(jobs >= 1 && jobs <= 256, "--jobs must lie between 1 and 256");
  const double timeout = arguments.number("timeout").value_or(
      trial_filter(arguments).level == Level::huge ? 3600 : default_timeout);
  require(timeout > 0 && timeout <= 1e6, "--timeout must be above 0, and at most a million");
  return {static_cast<int>(jobs), timeout, arguments.has("in-process")};
}

TrialFilter trial_filter(const Arguments& arguments) {
  TrialFilter filter{arguments.all("filter"), arguments.list("tags")};
  for (const std::string& tag : filter.tags) parse_name<int>("tag", tag, all_tags());
  if (arguments.has("level"))
    filter.level = parse_name<Level>("level", arguments.text("level"), level_names);
  const std::int64_t seed = arguments.integer("seed").value_or(1);
  require(seed >= 0, "--seed must not be negative");
  filter.seed = seed;
  return filter;
}

GraphFiles graph_files(const Arguments& arguments, Words files) {
  GraphFiles graphs{.files = std::move(files), .inputs = arguments.all("input")};
  for (const std::string& assignment : arguments.all("dim")) {
    const std::size_t equals = assignment.find('=');
    require(equals != std::string::npos, "--dim takes NAME=N, not '{}'", assignment);
    for (const std::string& text : split_at_commas({assignment.substr(equals + 1)}, "dim")) {
      std::int64_t size = -1;
      require(boost::conversion::try_lexical_convert(text, size) && size >= 0,
              "--dim {}: '{}' is not a size", assignment, text);
      graphs.dims[assignment.substr(0, equals)].push_back(size);
    }
  }
  return graphs;
}

Shard shard_of(const Arguments& arguments) {
  if (!arguments.has("shard")) return rank_of(arguments).value_or(Rank{}).shard;
  const std::string text = arguments.text("shard");
  const std::size_t slash = text.find('/');
  Shard shard;
  require(slash != std::string::npos &&
              boost::conversion::try_lexical_convert(text.substr(0, slash), shard.number) &&
              boost::conversion::try_lexical_convert(text.substr(slash + 1), shard.count) &&
              shard.is_valid(),
          "--shard takes I/N, with I from 1 to N and N at most a million, not '{}'", text);
  return shard;
}

ReportFiles report_files(const Arguments& arguments) {
  ReportFiles files{.inputs = arguments.input_files};
  const std::optional<Rank> rank = rank_of(arguments);
  for (const char* form : {"json", "junit", "html"}) {
    if (!arguments.has(form)) continue;
    files.paths[form] = rank ? path_for_rank(arguments.text(form), *rank) : arguments.text(form);
  }
  return files;
}

RunSpec::RunSpec(const Arguments& arguments, Words files)
    : command(arguments.command->name),
      operands(arguments.operands),
      backends(backend_choice(arguments)),
      filter(trial_filter(arguments)),
      graphs(graph_files(arguments, std::move(files))),
      shard(shard_of(arguments)),
      allow_partial(arguments.has("allow-partial")) {}

}  // namespace opdiff
