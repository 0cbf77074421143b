#include "runner/cli/arguments.hpp"

#include <fmt/ostream.h>

#include <boost/algorithm/string.hpp>
#include <boost/lexical_cast/try_lexical_convert.hpp>
#include <boost/program_options.hpp>

#include "platform/system.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

namespace po = boost::program_options;

std::vector<Option> options_of(std::span<const Command> commands) {
  std::vector<Option> all;
  const auto add = [&](const Option& option) {
    if (std::ranges::count(all, std::string_view(option.name), &Option::name) == 0)
      all.push_back(option);
  };
  for (const Command& command : commands) {
    for (const Option& option : shared_options()) {
      if (boost::contains(fmt::format(" {} ", command.shared), fmt::format(" {} ", option.name)))
        add(option);
    }
    std::ranges::for_each(command.own, add);
  }
  return all;
}

po::options_description described(const std::vector<Option>& options) {
  po::options_description description("Options", 100);
  for (const Option& option : options) {
    if (option.value == nullptr) {
      description.add_options()(option.name, option.help);
    } else {
      description.add_options()(option.name, po::value<Words>()->value_name(option.value),
                                option.help);
    }
  }
  description.add_options()("help,h", "print this, or what one command takes")("version",
                                                                               "print the version");
  return description;
}

void print_help(std::span<const Command> commands) {
  fmt::print("Checks that kernels compute the right thing, against derived bounds.\n\n");
  for (const Command& command : commands)
    fmt::print("  runner {:<34}{}\n", command.usage, command.summary);
  fmt::print(R"(
Exit status: 0 something was judged and nothing failed; 1 a failure, crash or time-out;
2 bad usage or a bad file; 3 something that was named was not judged, or nothing was;
130 or 143 it was interrupted.

{})",
             fmt::streamed(described(options_of(commands))));
}

po::variables_map parsed(const Words& words, const std::vector<Option>& options) {
  po::options_description all = described(options);
  all.add_options()("operand", po::value<Words>());
  po::positional_options_description positional;
  positional.add("operand", -1);
  po::variables_map values;
  try {
    namespace style = po::command_line_style;
    po::store(po::command_line_parser(words)
                  .options(all)
                  .positional(positional)
                  .style(style::default_style & ~style::allow_guessing)
                  .run(),
              values);
  } catch (const po::unknown_option& error) {
    Words names{"--help", "--version"};
    for (const Option& option : options) names.push_back(fmt::format("--{}", option.name));
    throw unknown_name("option", error.get_option_name(), names);
  } catch (const po::error& error) {
    throw Error(error.what());
  }
  return values;
}

template <class T>
std::optional<T> converted(const Arguments& arguments, const std::string& option,
                           const char* kind) {
  if (!arguments.has(option)) return std::nullopt;
  T value{};
  require(boost::conversion::try_lexical_convert(arguments.text(option), value),
          "--{} takes {}, not '{}'", option, kind, arguments.text(option));
  return value;
}

}  // namespace

bool Arguments::takes(const std::string& option) const {
  return std::ranges::count(options_of({command, 1}), option, &Option::name) > 0;
}

std::string Arguments::text(const std::string& option) const {
  return has(option) ? values.at(option)[0] : "";
}

Words Arguments::list(const std::string& option) const {
  return split_at_commas(all(option), option);
}

std::optional<std::int64_t> Arguments::integer(const std::string& option) const {
  return converted<std::int64_t>(*this, option, "a whole number");
}

std::optional<double> Arguments::number(const std::string& option) const {
  return converted<double>(*this, option, "a number");
}

Words split_at_commas(const Words& lists, const std::string& option) {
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

std::optional<Arguments> parse_arguments(const Words& words, std::span<const Command> commands) {
  // An option may stand before its command, so the line is split by those of all commands.
  const std::vector<Option> options = options_of(commands);
  const po::variables_map values = parsed(words, options);
  Arguments arguments{commands.data()};
  if (values.contains("operand")) {
    Words names;
    for (const Command& command : commands) names.emplace_back(command.name);
    const auto& operands = values["operand"].as<Words>();
    arguments.command = &commands[parse_name<std::size_t>("command", operands[0], names)];
    arguments.input_files = arguments.operands = {operands.begin() + 1, operands.end()};
  }
  if (values.contains("help"))
    print_help(values.contains("operand") ? std::span(arguments.command, 1) : commands);
  if (values.contains("version")) fmt::print("opdiff {}\n", version());
  if (values.contains("help") || values.contains("version")) return std::nullopt;

  for (const Option& option : options) {
    if (!values.contains(option.name)) continue;
    require(arguments.takes(option.name), "`runner {}` does not take --{}", arguments.command->name,
            option.name);
    Words& given = arguments.values[option.name];
    if (option.value == nullptr) continue;
    given = values[option.name].as<Words>();
    require(option.repeats || given.size() == 1, "--{} is given more than once", option.name);
    require(option.repeats || !given[0].empty(), "--{} needs a value", option.name);
    if (option.is_input) std::ranges::copy(given, std::back_inserter(arguments.input_files));
  }
  return arguments;
}

}  // namespace opdiff
