#include "shrink/shrink.hpp"

#include <set>

#include "graph/op.hpp"
#include "shrink/edits.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

using Edit = std::function<MaterialisedTrial(MaterialisedTrial)>;

/// Elements, and for each axis a little more, so that every step of a search makes it less.
std::int64_t weight_of(const MaterialisedTrial& trial) {
  const Built built(trial);
  std::int64_t weight = 0;
  const auto add = [&](const Values& values) {
    for (const Value& value : values) weight += element_count(value.shape()) + value.rank();
  };
  add(built.inputs);
  std::ranges::for_each(built.results, add);
  return weight;
}

/// Shortest first, since what fails is often dear and what passes cheap. Then the halves, which
/// close in on a bad value, and steps down by powers of two, which keep a remainder.
std::vector<std::pair<std::int64_t, bool>> lengths_below(std::int64_t from) {
  std::set<std::int64_t> lengths{1, 2, 3, (from + 1) / 2};
  for (std::int64_t power = 1; power < from; power *= 2)
    lengths.insert({power, power + 1, from - power});
  std::vector<std::pair<std::int64_t, bool>> all;
  for (const std::int64_t to : lengths) {
    if (to >= from) break;
    all.emplace_back(to, false);
    if (to == 1 || to == (from + 1) / 2 || to == from - 1) all.emplace_back(to, true);
  }
  return all;
}

const std::vector<std::function<double(double, std::size_t)>> plainer_values{
    [](double, std::size_t) { return 1.0; },
    [](double, std::size_t index) { return static_cast<double>((index % 100) + 1); },
    [](double x, std::size_t) { return std::rint(x) + 0.0; },
    [](double x, std::size_t) { return (std::rint(x * 8) / 8) + 0.0; },
    [](double x, std::size_t) { return std::isfinite(x) ? x : 1.0; }};

class Shrinker {
 public:
  Shrinker(const MaterialisedTrial& trial, const Result& failure, const Probe& probe)
      : probe_(probe), symptom_(symptom_of(failure)), shrunk_{trial, failure} {}

  Shrunk run() {
    for (std::size_t found = 0; !stopped_ && found != found_;) {
      found = found_;
      drop_steps();
      drop_conditions();
      drop_settings();
      while (!stopped_ && (shorten() || drop_an_axis())) {
      }
      if (found == found_) simplify_values();
      if (found == found_) look_inside();
    }
    shrunk_.is_minimal = !stopped_;
    return std::move(shrunk_);
  }

 private:
  const MaterialisedTrial& best() const { return shrunk_.trial; }

  /// An error far beyond its bound must not dwindle to one just beyond it, which is another fault.
  bool is_as_wrong(const MaterialisedTrial& trial, const Result& result) const {
    const Result& before = shrunk_.result;
    return result.cause != Cause::beyond_bound || trial.steps.size() != best().steps.size() ||
           !before.known.empty() || result.worst_ratio >= std::min(before.worst_ratio / 4, 30.0);
  }

  /// Keeps the edit if it still fails. `smaller` says to try it only if it weighs less.
  bool attempt(const Edit& edit, bool smaller = false) {
    was_run_ = false;
    if (stopped_) return false;
    MaterialisedTrial trial;
    try {
      trial = edit(best());
      if (smaller && weight_of(trial) >= weight_of(best())) return false;
      trial_of(trial);
    } catch (const Error&) {
      return false;
    }
    const std::optional<Result> result = probe_(trial);
    stopped_ = !result;
    was_run_ = result && result->status != Status::skip;
    if (!result || !shows(*result, symptom_) || !is_as_wrong(trial, *result)) return false;
    symptom_ = symptom_of(*result);
    shrunk_.trial = std::move(trial);
    shrunk_.result = *result;
    ++found_;
    return true;
  }

  /// The edit, made to the twin as well so that the two stay alike.
  static Edit to_both(const Edit& edit) {
    return [edit](const MaterialisedTrial& trial) {
      MaterialisedTrial result = edit(trial);
      if (trial.twin) result.twin = std::make_shared<MaterialisedTrial>(edit(*trial.twin));
      return result;
    };
  }

  /// Tries the steps from `first` up to `last`, or all but those.
  bool keep(std::size_t first, std::size_t last, bool inside) {
    std::vector<bool> kept(best().steps.size());
    for (std::size_t n = 0; n < kept.size(); ++n) kept[n] = (n >= first && n < last) == inside;
    if (valued_ != found_) values_ = right_values(best());
    valued_ = found_;
    return attempt([&](const MaterialisedTrial& trial) {
      MaterialisedTrial result = with_steps(trial, kept, values_);
      if (trial.twin && trial.twin->steps.size() == kept.size()) {
        result.twin = std::make_shared<MaterialisedTrial>(
            with_steps(*trial.twin, kept, right_values(*trial.twin)));
      }
      return result;
    });
  }

  void drop_steps() {
    const auto count = [&] { return stopped_ ? 0 : best().steps.size(); };
    for (std::size_t n = 0; count() > 1 && n < count(); ++n) {
      if (best().steps[n].op == symptom_.op) keep(n, n + 1, true);
    }
    for (std::size_t size = count() / 2; size > 0; size = std::min(size, count()) / 2) {
      for (std::size_t first = 0; first < count() && size < count();) {
        if (!keep(first, first + size, false)) first += size;
      }
    }
    for (std::size_t n = count(); n-- > 0 && count() > 1;) {
      for (std::size_t i = 0; n < count() && i < best().steps[n].operands.size(); ++i) {
        if (attempt([&](const MaterialisedTrial& trial) { return bypassed(trial, n, i); })) break;
      }
    }
    for (std::size_t i = best().outputs.size(); i-- > 0 && best().outputs.size() > 1;) {
      attempt([&](MaterialisedTrial trial) {
        trial.outputs.erase(trial.outputs.begin() + static_cast<std::ptrdiff_t>(i));
        return tidied(trial);
      });
    }
  }

  /// Tries a change to the placement of input or output `index`, if it changes anything.
  void replace(std::size_t index, const std::function<void(Placement&)>& change) {
    attempt([&](MaterialisedTrial trial) {
      const std::size_t inputs = trial.inputs.size();
      Placement& place =
          index < inputs ? trial.inputs[index].place : trial.outputs[index - inputs].place;
      const Placement before = place;
      change(place);
      require(std::tie(place.layout, place.shares, place.remote) !=
                  std::tie(before.layout, before.shares, before.remote),
              "nothing changes");
      for (MaterialisedTrial::Input& in : trial.inputs) {
        if (in.place.shares == index) in.place.layout = place.layout;
      }
      return with_outputs_refitted(std::move(trial));
    });
  }

  void drop_conditions() {
    if (best().twin) attempt([](MaterialisedTrial trial) { return trial.twin.reset(), trial; });
    if (best().runs > 1) attempt([](MaterialisedTrial trial) { return trial.runs = 1, trial; });
    if (best().threads > 0)
      attempt([](MaterialisedTrial trial) { return trial.threads = 0, trial; });
    if (std::ranges::any_of(best().inputs, &MaterialisedTrial::Input::constant))
      attempt(without_constants);
    // All at once first: some libraries take a layout only if every tensor has it.
    if (!is_plain(trial_of(best()))) {
      attempt([](MaterialisedTrial trial) {
        for (MaterialisedTrial::Input& in : trial.inputs) in.place = {in.values.layout()};
        for (MaterialisedTrial::Output& out : trial.outputs)
          out.place = {Layout::dense(out.place.layout.shape)};
        return trial;
      });
    }
    for (std::size_t i = 0; i < best().inputs.size() + best().outputs.size(); ++i) {
      replace(i, [](Placement& place) { place.shares.reset(); });
      replace(i, [](Placement& place) { place.remote = false; });
      const auto relay = [&](const std::function<Layout(Layout)>& change) {
        replace(i, [&](Placement& p) { p.layout = p.shares ? p.layout : change(p.layout); });
      };
      relay([](const Layout& layout) { return Layout::dense(layout.shape); });
      relay([](Layout layout) { return layout.offset -= spare_offset(layout), layout; });
      relay([](const Layout& layout) {
        return Layout{layout.shape, Layout::dense(layout.shape).strides, spare_offset(layout)};
      });
    }
    const auto unusual = [](const auto& in) { return is_other_float(in.values.dtype()); };
    shrunk_.needs_dtypes =
        std::ranges::any_of(best().inputs, unusual) && !attempt(to_both(in_f32)) && was_run_;
  }

  /// Optional operands, and attributes other than the defaults.
  void drop_settings() {
    for (std::size_t n = 0; n < best().steps.size(); ++n) {
      while (attempt([&](MaterialisedTrial trial) {
        trial.steps[n].operands.pop_back();
        MaterialisedTrial result = tidied(trial);
        require(result.steps.size() == trial.steps.size(), "that is for drop_steps");
        return with_outputs_refitted(result);
      })) {
      }
      for (const auto& entry : find_op(best().steps[n].op).attributes.entries()) {
        if (names_axes(entry.first)) continue;
        if (best().steps[n].attributes.entries().at(entry.first) == entry.second) continue;
        attempt([&](MaterialisedTrial trial) {
          trial.steps[n].attributes = trial.steps[n].attributes.with(entry.first, entry.second);
          return with_outputs_refitted(std::move(trial));
        });
      }
    }
  }

  /// Of the axes of one length: all, those at one place, and each alone or with one other.
  std::vector<decltype(Cut::applies)> scopes(std::int64_t length) const {
    using Axes = std::set<std::pair<std::size_t, std::size_t>>;
    Axes all;
    std::map<std::size_t, Axes> by_place;
    for (std::size_t i = 0; i < best().inputs.size(); ++i) {
      const Shape& shape = best().inputs[i].values.shape();
      for (std::size_t back = 0; back < shape.size(); ++back) {
        if (shape[shape.size() - 1 - back] != length) continue;
        all.emplace(i, back);
        by_place[back].emplace(i, back);
      }
    }
    std::set<Axes> parts;
    for (const auto& entry : by_place) parts.insert(entry.second);
    for (const auto& one : all.size() <= 8 ? all : Axes{}) {
      for (const auto& other : all) parts.insert(Axes{one, other});
    }
    parts.erase(all);
    std::vector<decltype(Cut::applies)> found{[](std::size_t, std::size_t) { return true; }};
    for (const Axes& axes : parts)
      found.emplace_back(
          [axes](std::size_t i, std::size_t back) { return axes.contains({i, back}); });
    return found;
  }

  bool shorten() {
    const Built built(best());
    std::set<std::int64_t, std::greater<>> lengths;
    for (const Values& values : built.results) {
      for (const Value& value : values) lengths.insert(value.shape().begin(), value.shape().end());
    }
    for (const Value& value : built.inputs)
      lengths.insert(value.shape().begin(), value.shape().end());
    const std::size_t found = found_;
    for (const std::int64_t from : lengths) {
      for (const auto& applies : scopes(from)) {
        for (const auto& [to, tail] : lengths_below(from)) {
          Cut cut{from, to, tail, applies};
          const Edit edit =
              to_both([&](MaterialisedTrial trial) { return shortened(std::move(trial), cut); });
          if (attempt(edit, true)) break;
          cut.eager = true;
          if (!was_run_ && attempt(edit, true)) break;
        }
      }
    }
    return found_ > found;
  }

  bool drop_an_axis() {
    for (std::size_t back = max_rank; back-- > 0;) {
      const auto edit = [&](const MaterialisedTrial& trial) { return without_axis(trial, back); };
      if (attempt(to_both(edit), true)) return true;
    }
    return false;
  }

  void simplify_values() {
    for (std::size_t i = 0; i < best().inputs.size(); ++i) {
      const MaterialisedTrial::Input in = best().inputs[i];
      const Tensor stored = stored_part(in.values, in.place.layout);
      for (const auto& plainer : plainer_values) {
        std::vector<double> values = stored.values();
        for (std::size_t k = 0; k < values.size(); ++k) values[k] = plainer(values[k], k);
        const Tensor tensor(stored.dtype(), stored.shape(), values);
        if (in.place.shares || std::ranges::equal(tensor.storage(), stored.storage())) break;
        const auto edit = [&](MaterialisedTrial trial) {
          for (std::size_t k = 0; k < trial.inputs.size(); ++k) {
            if (k != i && trial.inputs[k].place.shares != i) continue;
            trial.inputs[k].values = repeated_to(tensor, in.values.shape());
          }
          return trial;
        };
        if (attempt(edit)) break;
      }
    }
  }

  /// A backend that runs a composite through its definition may be wrong in one step of that.
  void look_inside() {
    if (stopped_ || std::ranges::count(best().steps, symptom_.op, &MaterialisedTrial::Step::op) > 0)
      return;
    const std::size_t found = found_;
    const std::size_t most = best().steps.size();
    const Shrunk outer = shrunk_;
    const Symptom before = symptom_;
    while (const std::optional<MaterialisedTrial> inner = inlined(best())) {
      if (!attempt([&](const MaterialisedTrial&) { return *inner; })) break;
      drop_steps();
      if (best().steps.size() <= most) return;
    }
    shrunk_ = outer;
    found_ = found;
    symptom_ = before;
    valued_ = 0;
  }

  const Probe& probe_;
  Symptom symptom_;
  Shrunk shrunk_;
  std::size_t found_ = 1;  ///< failing trials
  bool stopped_ = false;
  bool was_run_ = false;  ///< whether the last attempt was valid, and the backend took it
  RightValues values_;
  std::size_t valued_ = 0;  ///< how many trials had been found when `values_` were computed
};

}  // namespace

Shrunk shrink(const MaterialisedTrial& trial, const Result& failure, const Probe& probe) {
  return Shrinker(trial, failure, probe).run();
}

}  // namespace opdiff
