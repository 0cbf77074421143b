#pragma once

// The fields of records and heads, listed once. From these lists json.cpp writes and reads reports,
// and the runner makes the bytes that workers send and journals keep. A visitor `v` takes:
//
//   v(key, x, shown)    a field, which a report has if `shown`
//   v.required(key, x)  one without which a report is refused
//   v.element(key, x)   elements of tensors, which are written as text unless they are finite
//   v.list(x...)        fields that a report has as one list, with no keys
//   v.inside(x)         an optional part, whose keys stand among those of the whole
//   v.unshown(x...)     fields that no report has

#include "report/head.hpp"

namespace opdiff {

template <class V, class T>
void unless_empty(V& v, const char* key, T& x) {
  v(key, x, !x.empty());
}

void fields(auto& v, Distribution& x) {
  v("min", x.min);
  v("median", x.median);
  v("max", x.max);
  unless_empty(v, "bins", x.bins);
}

void fields(auto& v, Worst& x) {
  v("index", x.index);
  v.element("inputs", x.inputs);
  v.element("got", x.got);
  v.element("want", x.want.value);
  v.element("low", x.want.low);
  v.element("high", x.want.high);
  v("ratio", x.ratio);
}

void fields(auto& v, Statistics& x) {
  v("count", x.count);
  v("rejected", x.rejected);
  for (std::size_t m = 0; m < x.errors.size(); ++m)
    v(Statistics::measures[m], x.errors[m], !x.errors[m].is_empty());
  v("worst", x.worst, x.worst.ratio >= 0);
  unless_empty(v, "name", x.name);
}

void fields(auto& v, Distance& x) {
  v("absolute", x.absolute);
  v("ulp", x.ulp);
  v("special", x.special);
}

void fields(auto& v, HeatMap& x) {
  v("output", x.output);
  v("shape", x.shape);
  v("cell", std::tie(x.cell_rows, x.cell_columns));
  v("rows", x.cells);
}

void fields(auto& v, Sketch::Box& x) {
  v("kind", x.kind);
  v("name", x.name);
  v("type", x.type);
  unless_empty(v, "note", x.note);
  unless_empty(v, "from", x.from);
  v("node", x.node, x.node > 0);
  v("output", x.output, x.output);
  v("wrong", x.wrong, x.wrong);
}

void fields(auto& v, Sketch& x) {
  v("boxes", x.boxes);
  v("omitted", x.omitted, x.omitted > 0);
}

void fields(auto& v, Skipped& x) {
  v("node", x.node);
  v("reason", x.reason);
}

void fields(auto& v, KnownCalls& x) {
  v("matched", x.matched);
  v("needed", x.needed);
}

void fields(auto& v, Result& x) {
  v.required("status", x.status);
  v("route", x.route);
  v("worst_ratio", x.worst_ratio);
  v("blind", x.blind);
  v("resolution", x.resolution);
  unless_empty(v, "grade", x.grade);
  v("cause", x.cause, x.cause != Cause::none);
  unless_empty(v, "op", x.op);
  unless_empty(v, "message", x.message);
  unless_empty(v, "libraries", x.libraries);
  unless_empty(v, "known", x.known);
  unless_empty(v, "crossed", x.crossed);
  unless_empty(v, "skipped", x.skipped);
  v("control", x.control);
  unless_empty(v, "outputs", x.outputs);
  unless_empty(v, "maps", x.maps);
  v("graph", x.graph, !x.graph.boxes.empty());
  v.unshown(x.ending, x.fails_only_fused, x.ran_own_file, x.reached, x.known_calls, x.artifacts,
            x.values);
}

void fields(auto& v, Stretch& x) {
  v.list(x.inputs.first, x.inputs.last);
  v.unshown(x.ulps, x.absolute);
}

void fields(auto& v, Binade& x) { v.list(x.inputs.first, x.inputs.last, x.ulps, x.text); }

void fields(auto& v, Rejection& x) {
  v.unshown(x.input, x.got, x.want.value, x.want.low, x.want.high, x.want.may_be_nan, x.cause);
}

void fields(auto& v, SweepFindings& x) {
  v("values", x.values);
  v("sample", x.is_sample);
  v("rejected", x.rejected);
  v("excused", x.excused);
  v("ranges", x.ranges);
  v("ranges_cut", x.ranges_cut);
  v("max_ulp", x.peak.ulps, x.peak.ulps >= 0);
  v("max_ulp_input", x.peak.input, x.peak.ulps >= 0);
  unless_empty(v, "max_ulp_at", x.peak.text);
  unless_empty(v, "ulp_histogram", x.histogram);
  unless_empty(v, "binades", x.binades);
  v.unshown(x.worst_ratio, x.power.blind, x.power.resolution, x.spans, x.first, x.needed, x.reached,
            x.route, x.libraries, x.ended);
}

void fields(auto& v, Timing& x) {
  v("clock", x.clock);
  v("median", x.median);
  v("min", x.min);
  v("max", x.max);
  v("spread", x.spread);
  v("warm_up", x.warm_up);
  v("repeats", x.repeats);
  v("runs", x.runs);
  v("programs", x.programs);
}

void fields(auto& v, Record& x) {
  v.required("id", x.id);
  v.required("backend", x.backend);
  v("tags", x.tags);
  fields(v, static_cast<Result&>(x));
  unless_empty(v, "layout", x.layout);
  v.inside(x.sweep);
  v("time", x.time);
  unless_empty(v, "untimed", x.untimed);
  unless_empty(v, "again", x.again);
  v("alike", x.alike);
  v("nodes", x.nodes);
  unless_empty(v, "replay", x.replay);
  unless_empty(v, "isa", x.isa);
  v("place", x.place);
  v.unshown(x.ops, x.distances);
}

void fields(auto& v, Counts& x) {
  for (std::size_t i = 0; i < status_names.size(); ++i) v(status_names[i], x.by_status[i]);
}

void fields(auto& v, BackendInfo& x) {
  v("name", x.name);
  unless_empty(v, "unavailable", x.unavailable);
  const bool ran = x.unavailable.empty();
  v("version", x.version, ran);
  v("isa", x.isa, ran);
  v("device", x.device, ran);
  v("contract", x.contract, ran);
  v.unshown(x.known, x.device_index, x.is_exclusive);
}

void fields(auto& v, BackendSummary& x) {
  fields(v, static_cast<BackendInfo&>(x));
  v("counts", x.counts, x.ran());
  v("known_needed", x.known_needed, x.ran());
  v("known_unneeded", x.known_unneeded, x.ran());
  v("known_calls", x.known_calls, x.ran());
  v("layouts", x.layouts, x.ran());
  v("statistics", x.statistics, x.ran());
}

void fields(auto& v, Farthest& x) {
  fields(v, static_cast<Distance&>(x));
  v("id", x.id);
  v("place", x.place);
}

void fields(auto& v, BackendPair& x) {
  v("backends", x.backends);
  v("distance", x.distance);
  v("ops", x.ops);
}

void fields(auto& v, Named& x) {
  v("backends", x.backends);
  v("files", x.files);
  v("filters", x.filters);
  v("unmatched", x.unmatched);
  v("allow_partial", x.allow_partial);
}

void fields(auto& v, Head& x) {
  v("format", x.format);
  unless_empty(v, "version", x.version);
  v("command", x.command);
  unless_empty(v, "selection", x.selection);
  v("shard", std::tie(x.shard.number, x.shard.count));
  v("seed", x.seed);
  unless_empty(v, "level", x.level);
  v("verdict", x.verdict);
  unless_empty(v, "weights", x.weights);
  v("interrupted", x.interrupted, x.interrupted);
  v("seconds", x.seconds);
  v("backends", x.backends);
  v("pairs", x.pairs);
  unless_empty(v, "reached", x.reached);
  unless_empty(v, "named", x.named);
  unless_empty(v, "unjudged", x.unjudged);
  unless_empty(v, "gaps", x.gaps);
}

}  // namespace opdiff
