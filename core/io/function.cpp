#include "io/function.hpp"

#include "graph/op.hpp"
#include "graph/rebuild.hpp"
#include "io/graph_reader.hpp"
#include "tensor/text.hpp"

namespace opdiff {

Values inlined(const std::string& text, const Values& in) {
  const Graph body = GraphFile(JsonFile("its body", text, graph_format)).build({});
  Values inputs = sources_of(body);
  auto next = in.begin();
  for (ValueId id = 0; id < inputs.size(); ++id) {
    if (body.inputs()[id].constant) continue;
    require(next != in.end() && next->type() == body.type(id),
            "its body's input '{}' needs an operand of {}", body.inputs()[id].name,
            to_string(body.type(id)));
    inputs[id] = *next++;
  }
  require(next == in.end(), "it has more operands than its body has inputs");
  return picked(replay(body, inputs), body.outputs());
}

std::vector<Op> function_ops() {
  return {
      {.name = "function",
       .operands = {"x..."},
       .attributes = {{"name", ""}, {"body", ""}},
       .define = [](const Values& in, const Attributes& a) { return inlined(a.text("body"), in); },
       .keeps_dtypes = true}};
}

Values call_function(const std::string& name, const Graph& body, const Values& operands) {
  return call_all("function", operands, {{"name", name}, {"body", graph_text(body)}});
}

}  // namespace opdiff
