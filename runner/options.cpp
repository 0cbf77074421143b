#include "runner/options.hpp"

#include <fmt/ostream.h>
#include <sched.h>

#include <boost/algorithm/string.hpp>
#include <boost/lexical_cast.hpp>
#include <boost/program_options.hpp>

#include "catalogue/covering.hpp"
#include "runner/commands.hpp"
#include "runner/ranks.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

namespace po = boost::program_options;
using Words = std::vector<std::string>;

const Words level_names{"quick", "full", "huge"};

constexpr double default_timeout = 300;

std::string usage() {
  std::string text = "Checks that kernels compute the right thing, against derived bounds.\n\n";
  for (const Command& command : commands())
    text += fmt::format("  runner {:<34}{}\n", command.usage, command.summary);
  return text + R"(
Exit status: 0 something was judged and nothing failed; 1 a failure, crash or time-out;
2 bad usage or a bad file; 3 something that was named was not judged, or nothing was;
130 or 143 it was interrupted.
)";
}

po::options_description visible_options() {
  const auto text = [](const char* name) { return po::value<std::string>()->value_name(name); };
  const auto many = [](const char* name) { return po::value<Words>()->value_name(name); };
  const auto number = [](const char* name) { return po::value<double>()->value_name(name); };
  const auto integer = [] { return po::value<std::int64_t>()->value_name("N"); };
  po::options_description options("Options", 100);
  // clang-format off
  options.add_options()
    ("backends", many("A,B:1"), "the backends, each with a device if not 0 (default: all that are available)")
    ("filter", many("GLOB"), "only trials whose id matches; may repeat")
    ("tags", many("A,B"), "only trials that have all these tags")
    ("level", text("LEVEL"), "quick (the default), full or huge")
    ("seed", integer(), "picks the data and the sampled variants (default: 1)")
    ("dim", many("NAME=N,M"), "the sizes of a symbolic dimension in a graph file; may repeat")
    ("input", many("NAME=FILE"), "an input's values, from .npy, .npz, .safetensors or .pb; may repeat")
    ("output", many("NAME=FILE"), "for judge: a result that was computed elsewhere; may repeat")
    ("contract", text("NAME|FILE"), "for judge: a backend's accuracy contract, or a file of one")
    ("dtype", many("A,B"), "for sweep: the dtypes (default: f32)")
    ("range", text("FIRST:LAST"), "for sweep: only these bit patterns, in hex or decimal")
    ("graphs", integer(), "for fuzz: how many graphs (default: 1000)")
    ("seconds", number("S"), "for fuzz: how long to go on")
    ("shard", text("I/N"), "do only part I of N (default: this rank's, under mpirun or srun)")
    ("jobs", integer(), "worker processes (default: one for each core, up to 8)")
    ("timeout", number("SECONDS"), "for one trial on one backend (default: 300, or 3600 at --level huge)")
    ("set", many("B.KEY=VALUE"), "a backend's setting, such as cuda.tf32=on; may repeat")
    ("plugin", many("F.so"), "load a backend; may repeat")
    ("known", many("FILE"), "add a file of known issues; may repeat")
    ("no-known", "leave out the known issues that ship with the backends")
    ("rtol", number("X"), "judge by a relative tolerance, not by derived bounds")
    ("atol", number("X"), "judge by an absolute tolerance, not by derived bounds")
    ("reference", text("BACKEND"), "judge the other backends by this one's outputs")
    ("allow-partial", "accept a named graph of which only a part was judged")
    ("json", text("FILE"), "write the report")
    ("junit", text("FILE"), "write the report as JUnit XML")
    ("html", text("FILE"), "write the report as one web page")
    ("resume", "go on with a run that had the same options, and was killed or interrupted")
    ("in-process", "run the backends in this process, for a debugger")
    ("out", text("DIR"), "save each shrunk failure as a folder, for `runner replay`")
    ("no-shrink", "leave failures as they are")
    ("help,h", "print this")
    ("version", "print the version");
  // clang-format on
  return options;
}

po::variables_map parsed(const Words& arguments) {
  po::options_description all = visible_options();
  all.add_options()("worker", "")("operand", po::value<Words>());
  po::positional_options_description positional;
  positional.add("operand", -1);
  po::variables_map values;
  try {
    namespace style = po::command_line_style;
    po::store(po::command_line_parser(arguments)
                  .options(all)
                  .positional(positional)
                  .style(style::default_style & ~style::allow_guessing)
                  .run(),
              values);
  } catch (const po::unknown_option& error) {
    Words names;
    const po::options_description visible = visible_options();
    for (const auto& option : visible.options()) names.push_back("--" + option->long_name());
    throw unknown_name("option", error.get_option_name(), names);
  } catch (const po::error& error) {
    throw Error(error.what());
  }
  return values;
}

/// The pieces between commas, each once.
Words split(const Words& lists, const char* option) {
  Words all;
  for (const std::string& list : lists) {
    Words pieces;
    for (std::string& piece : boost::split(pieces, list, boost::is_any_of(","))) {
      boost::trim(piece);
      require(!piece.empty(), "--{} has an empty item in '{}'", option, list);
      if (std::ranges::count(all, piece) == 0) all.push_back(piece);
    }
  }
  return all;
}

std::size_t index_of(const std::string& name, const char* kind, const Words& known) {
  const auto found = std::ranges::find(known, name);
  if (found == known.end()) throw unknown_name(kind, name, known);
  return found - known.begin();
}

bool takes(const Command& command, const std::string& option) {
  return boost::contains(fmt::format(" {} worker operand ", command.options), " " + option + " ");
}

void check_options_suit(const Command& command, const po::variables_map& values) {
  for (const auto& [name, value] : values)
    require(takes(command, name), "`runner {}` does not take --{}", command.name, name);
}

Shard shard_of(const std::string& text) {
  const std::size_t slash = text.find('/');
  Shard shard;
  require(slash != std::string::npos &&
              boost::conversion::try_lexical_convert(text.substr(0, slash), shard.index) &&
              boost::conversion::try_lexical_convert(text.substr(slash + 1), shard.count) &&
              shard.index >= 1 && shard.index <= shard.count && shard.count <= 1'000'000,
          "--shard takes I/N, with I from 1 to N and N at most a million, not '{}'", text);
  --shard.index;
  return shard;
}

std::map<std::string, Shape> dimensions(const Words& assignments) {
  std::map<std::string, Shape> dims;
  for (const std::string& assignment : assignments) {
    const std::size_t equals = assignment.find('=');
    require(equals != std::string::npos, "--dim takes NAME=N, not '{}'", assignment);
    for (const std::string& text : split({assignment.substr(equals + 1)}, "dim")) {
      std::int64_t size = -1;
      require(boost::conversion::try_lexical_convert(text, size) && size >= 0,
              "--dim {}: '{}' is not a size", assignment, text);
      dims[assignment.substr(0, equals)].push_back(size);
    }
  }
  return dims;
}

std::int64_t usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

}  // namespace

std::vector<std::filesystem::path> graph_files(const Options& o) {
  if (o.command != "check" && o.command != "bench" && o.command != "judge") return {};
  return {o.operands.begin(), o.operands.end()};
}

std::string version() { return OPDIFF_VERSION; }
const char* to_string(Level level) { return level_names[static_cast<std::size_t>(level)].c_str(); }

std::optional<Options> parse_options(const Words& arguments) {
  const po::variables_map values = parsed(arguments);
  const auto given = [&](const char* name) { return values.contains(name); };
  const auto get = [&]<class T>(const char* name, const T& otherwise) {
    return given(name) ? values[name].as<T>() : otherwise;
  };
  if (given("help")) fmt::print("{}\n{}", usage(), fmt::streamed(visible_options()));
  if (given("version")) fmt::print("opdiff {}\n", version());
  if (given("help") || given("version")) return std::nullopt;

  Options o{.arguments = arguments, .operands = get("operand", Words{})};
  if (!o.operands.empty()) {
    o.command = o.operands[0];
    o.operands.erase(o.operands.begin());
  }
  check_options_suit(find_command(o.command), values);
  o.backends = split(get("backends", Words{}), "backends");
  o.plugins = get("plugin", Words{});
  o.settings = get("set", Words{});
  o.filters = get("filter", Words{});
  o.tags = split(get("tags", Words{}), "tags");
  for (const std::string& tag : o.tags) index_of(tag, "tag", all_tags());
  o.level = static_cast<Level>(index_of(get("level", level_names[0]), "level", level_names));
  const std::int64_t seed = get("seed", std::int64_t{1});
  require(seed >= 0, "--seed must not be negative");
  o.seed = seed;
  o.dims = dimensions(get("dim", Words{}));
  o.shard = shard_of(get("shard", std::string("1/1")));
  o.inputs = get("input", Words{});
  o.outputs = get("output", Words{});
  o.dtypes = split(get("dtype", Words{}), "dtype");
  if (given("graphs")) o.graphs = get("graphs", std::int64_t{0});
  if (given("seconds")) o.seconds = get("seconds", 0.0);
  require(o.graphs.value_or(1) >= 1, "--graphs must be at least 1");
  require(o.seconds.value_or(1) > 0 && o.seconds.value_or(1) <= 1e9,
          "--seconds must be above 0, and at most a billion");
  o.known_files = get("known", Words{});
  o.no_known = given("no-known");
  if (given("rtol") || given("atol")) {
    const Tolerance tolerance{get("rtol", 0.0), get("atol", 0.0)};
    require(tolerance.relative >= 0 && tolerance.absolute >= 0 &&
                std::isfinite(tolerance.relative + tolerance.absolute),
            "--rtol and --atol must be finite and not negative");
    o.tolerance = tolerance;
  }
  o.reference = get("reference", std::string{});
  require(given("reference") != o.reference.empty(), "--reference needs a backend");
  if (!o.reference.empty() && !o.backends.empty()) {
    std::erase(o.backends, o.reference);
    o.backends.insert(o.backends.begin(), o.reference);
  }
  const std::int64_t jobs = get("jobs", std::min<std::int64_t>(usable_cores(), 8));
  require(jobs >= 1 && jobs <= 256, "--jobs must lie between 1 and 256");
  o.jobs = static_cast<int>(jobs);
  o.timeout = get("timeout", o.level == Level::huge ? 3600.0 : default_timeout);
  require(o.timeout > 0 && o.timeout <= 1e6, "--timeout must be above 0, and at most a million");
  for (const auto& [name, text] : {std::pair{"json", &o.json},
                                   {"junit", &o.junit},
                                   {"html", &o.html},
                                   {"out", &o.out},
                                   {"contract", &o.contract},
                                   {"range", &o.range}}) {
    *text = get(name, std::string{});
    require(given(name) != text->empty(), "--{} needs a value", name);
  }
  o.allow_partial = given("allow-partial");
  o.no_shrink = given("no-shrink");
  o.resume = given("resume");
  o.in_process = given("in-process");
  o.worker = given("worker");
  if (const std::optional<Rank> rank = o.command == "list" ? std::nullopt : rank_of_process();
      rank && takes(find_command(o.command), "shard")) {
    o.is_rank = !given("shard");
    if (o.is_rank) o.shard = rank->shard;
    if (!given("jobs")) o.jobs = std::min(o.jobs, rank->cores);
    o.local_rank = rank->local;
    for (std::string* path : {&o.json, &o.junit, &o.html}) *path = path_for_rank(*path, *rank);
  }
  return o;
}

std::string shell_word(const std::string& word) {
  const bool plain = boost::all(word, boost::is_alnum() || boost::is_any_of("_-.,:=+/"));
  return plain && !word.empty() ? word : "'" + boost::replace_all_copy(word, "'", "'\\''") + "'";
}

std::string backend_options(const Options& o, const std::string& backend) {
  std::string line = " --backends " + shell_word(backend);
  for (const auto& [option, words] :
       {std::pair{"plugin", &o.plugins}, {"set", &o.settings}, {"known", &o.known_files}}) {
    for (const std::string& word : *words)
      line += fmt::format(" --{} {}", option, shell_word(word));
  }
  if (o.timeout < default_timeout) line += fmt::format(" --timeout {}", o.timeout);
  return o.no_known ? line + " --no-known" : line;
}

std::string repeat_command(const Options& o, const std::string& id, const std::string& backend) {
  std::string line = "runner";
  const auto add = [&](const char* option, const Words& words) {
    for (const std::string& word : words) line += fmt::format(" {}{}", option, shell_word(word));
  };
  if (o.command == "bench" || o.command == "fuzz") {
    line += " " + o.command;
  } else if (!o.operands.empty()) {
    line += " check";
  }
  // Each file named must be judged. But a size or an input that no file has is an error.
  Words files = o.operands;
  if (o.dims.empty() && o.inputs.empty()) {
    std::erase_if(files, [&](const std::filesystem::path& file) {
      return !id.starts_with(file.stem().string() + "/");
    });
  }
  add("", files);
  line += backend_options(o, backend);
  // The filter is a pattern, and a file's name may hold a pattern's signs.
  std::string pattern;
  for (const char letter : id)
    pattern += (std::string_view("*?[\\").find(letter) == std::string_view::npos ? "" : "\\") +
               std::string(1, letter);
  add("--filter ", {pattern});
  add("--seed ", {std::to_string(o.seed)});
  if (o.level != Level::quick) add("--level ", {to_string(o.level)});
  for (const auto& [name, sizes] : o.dims) {
    for (const std::int64_t size : sizes) add("--dim ", {fmt::format("{}={}", name, size)});
  }
  add("--input ", o.inputs);
  if (o.tolerance)
    line += fmt::format(" --rtol {} --atol {}", o.tolerance->relative, o.tolerance->absolute);
  if (!o.reference.empty()) add("--reference ", {o.reference});
  return o.allow_partial ? line + " --allow-partial" : line;
}

std::string replay_command_line(const Options& o, const std::string& folder) {
  std::string line =
      "runner replay " + shell_word(folder.starts_with('-') ? "./" + folder : folder);
  for (const std::string& plugin : o.plugins) line += " --plugin " + shell_word(plugin);
  for (const std::string& file : o.known_files) line += " --known " + shell_word(file);
  return line;
}

}  // namespace opdiff
