#pragma once

// oneDNN primitives bound to a program's buffers.

#include <functional>
#include <oneapi/dnnl/dnnl.hpp>

#include "backend/operands.hpp"

namespace opdiff::onednn {

inline constexpr auto training = dnnl::prop_kind::forward_training;

/// The tensor's own sizes and strides. Rank 0 becomes one element.
dnnl::memory::desc describe(const TensorRef& x);
/// With axes of size 1 put in front, since oneDNN's operands all have one rank.
TensorRef with_rank(const TensorRef& x, std::int64_t rank);
/// With another shape. It refuses where strides cannot say so.
TensorRef with_shape(const TensorRef& x, const Shape& shape);
void refuse_i32(const TensorRef& x);

/// One argument of a primitive: a tensor of the program, or memory of the chain's own.
struct Binding {
  Binding(int role, const TensorRef& x) : Binding(role, x, describe(x)) {}
  Binding(int role, const TensorRef& x, dnnl::memory::desc desc)
      : role(role), desc(std::move(desc)), tensor(x) {}
  Binding(int role, dnnl::memory memory) : role(role), own(std::move(memory)) {}

  int role;
  dnnl::memory::desc desc;
  std::optional<TensorRef> tensor;
  dnnl::memory own;
};

/// An image. If it is `blocked`, it is NC1HWC0, which oneDNN calls nChw16c.
Binding image(int role, const TensorRef& x, bool blocked);

class Chain : public Executable {
 public:
  explicit Chain(const dnnl::engine& engine) : engine(engine), stream_(engine) {}

  /// Adds a primitive. The post-ops' arguments join the first one's.
  void add(const dnnl::primitive_desc_base& descriptor, std::vector<Binding> bindings);

  void run(std::span<Buffer* const> buffers) override;
  std::string library() const override { return "oneDNN " + implementation_; }

  const dnnl::engine engine;
  dnnl::primitive_attr attributes;  ///< with the post-ops
  std::vector<Binding> post_bindings;

 private:
  dnnl::stream stream_;
  std::vector<std::pair<dnnl::primitive, std::vector<Binding>>> steps_;
  std::string implementation_;
};

void reorder(Chain& chain, const TensorRef& from, const TensorRef& to);

/// A node's operands, and then its results.
using Tensors = std::vector<TensorRef>;
using Builder = std::function<void(Chain&, const Tensors&, const Attributes&)>;
using Builders = std::map<std::string, Builder, std::less<>>;

Builders elementwise_builders();
Builders structural_builders();
Builders network_builders();
Builders window_builders();
Builders quantised_builders();

/// Appends an elementwise node to `post_ops`. False if oneDNN has no such post-op.
bool append_post_op(dnnl::post_ops& post_ops, Chain& chain, const Node& node,
                    const std::optional<TensorRef>& other);
bool takes_post_ops(const std::string& op);

}  // namespace opdiff::onednn
