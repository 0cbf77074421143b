#include "execute/memory.hpp"

#include <cstring>

#include "backend/operands.hpp"
#include "opdiff/ops.hpp"
#include "tensor/number.hpp"
#include "tensor/packing.hpp"
#include "tensor/text.hpp"
#include "tensor/walk.hpp"
#include "trial/program.hpp"

namespace opdiff {
namespace {

/// With its last guard band. Packed elements fill whole words, which a GPU updates atomically.
std::int64_t buffer_elements(DType dtype, const Layout& layout) {
  const std::int64_t count = layout.extent() + guard_elements;
  return is_packed(dtype) ? (count + 7) / 8 * 8 : count;
}

std::size_t buffer_bytes(DType dtype, const Layout& layout) {
  return buffer_size(dtype, buffer_elements(dtype, layout));
}

/// The first element at which two images differ.
std::optional<std::int64_t> first_change(const std::vector<std::byte>& a,
                                         const std::vector<std::byte>& b, DType dtype) {
  if (std::memcmp(a.data(), b.data(), a.size()) == 0) return std::nullopt;
  return (std::ranges::mismatch(a, b).in1 - a.begin()) / size_of(dtype);
}

Fault stray_write(const std::string& name, const Layout& layout, std::int64_t position) {
  std::string place = "in a gap between the elements of";
  if (position < guard_elements)
    place = fmt::format("{} elements before", guard_elements - position);
  if (position >= layout.extent()) {
    place = fmt::format("{} elements past the end of", position - layout.extent() + 1);
  }
  return {Cause::write_out_of_bounds, fmt::format("Something was written {} {}.", place, name)};
}

/// A program from one buffer to another, if the backend takes it.
std::unique_ptr<Executable> compile_one(Backend& backend, const Value& x, const Value& y,
                                        Layout from, Layout to, int device) {
  Compiled compiled =
      backend.compile({Graph({x}, {y}), {{std::move(from), 0}}, {{std::move(to), 1}}, device});
  auto* executable = std::get_if<std::unique_ptr<Executable>>(&compiled);
  return executable != nullptr ? std::move(*executable) : nullptr;
}

}  // namespace

void write_repeated(Backend& backend, Buffer& buffer, std::size_t offset, std::size_t bytes,
                    std::span<const std::byte> pattern) {
  for (std::size_t done = 0; done < bytes; done += pattern.size())
    backend.write(buffer, offset + done, pattern.first(std::min(pattern.size(), bytes - done)));
}

bool holds_repeated(Backend& backend, Buffer& buffer, std::size_t offset, std::size_t bytes,
                    std::span<const std::byte> pattern) {
  alignas(64) std::array<std::byte, 8192> found;
  for (std::size_t done = 0; done < bytes;) {
    const std::size_t at = done % pattern.size();
    const std::size_t count = std::min({found.size(), pattern.size() - at, bytes - done});
    backend.read(buffer, offset + done, {found.data(), count});
    if (std::memcmp(found.data(), &pattern[at], count) != 0) return false;
    done += count;
  }
  return true;
}

Tensor poisoned_output(const Type& type) {
  const std::size_t bytes = element_count(type.shape) * size_of(type.dtype);
  return {type.dtype, Layout::dense(type.shape),
          repeated(filler(type.dtype, Filler::output_poison), bytes)};
}

std::size_t bytes_needed(const Program& program) {
  std::map<std::size_t, std::size_t> sizes;
  for (const auto& [id, tensor] : locate(program))
    sizes[tensor.buffer] = buffer_bytes(tensor.dtype, tensor.layout);
  std::size_t total = 0;
  for (const auto& entry : sizes) total += entry.second;
  return total;
}

Memory::Memory(Backend& backend, const Program& program, const Tiling& tiling,
               std::vector<bool> remote, int peer)
    : backend_(backend),
      program_(program),
      tiling_(tiling),
      peer_(peer),
      is_host_(dynamic_cast<HostBackend*>(&backend) != nullptr) {
  const Graph& graph = program.graph;
  for (ValueId id = 0; id < program.inputs.size(); ++id) {
    if (program.inputs[id].buffer < slots_.size()) continue;
    slots_.push_back({"input " + graph.inputs()[id].name, graph.type(id).dtype,
                      program.inputs[id].layout, id, false, remote[id]});
  }
  for (std::size_t i = 0; i < program.outputs.size(); ++i) {
    const Argument& output = program.outputs[i];
    if (output.buffer == slots_.size()) {
      slots_.push_back(
          {fmt::format("output {}", i), graph.type(graph.outputs()[i]).dtype, output.layout});
    }
    slots_[output.buffer].written = true;
  }
  for (Slot& slot : slots_) {
    slot.buffer = backend.allocate(program.device, buffer_bytes(slot.dtype, slot.layout));
    buffers_.push_back(slot.buffer.get());
  }
}

Memory::Region Memory::region(const Slot& slot, const Tile& tile) const {
  Layout layout = slot.layout;
  std::int64_t begin = 0;
  std::int64_t end = buffer_elements(slot.dtype, layout);
  if (tiling_.splits(layout.shape)) {
    const auto start_of = [&](std::int64_t row) {
      return slot.layout.offset + (row * layout.strides[0]);
    };
    if (tile.first > 0) begin = start_of(tile.first);
    if (tile.first + tile.rows < layout.shape[0]) end = start_of(tile.first + tile.rows);
    layout.shape[0] = tile.rows;
    layout.offset = start_of(tile.first) - begin;
  }
  const std::size_t size = size_of(slot.dtype);
  Region result{begin * size, (end - begin) * size, std::move(layout)};
  if (is_host_ && result.layout.is_dense() && !is_packed(slot.dtype)) {
    result.middle = {result.offset + (result.layout.offset * size),
                     result.offset + (result.layout.extent() * size)};
  }
  return result;
}

std::span<const std::byte> Memory::filler_of(const Slot& slot) const {
  if (slot.input && gaps_ == Gaps::zeros) return filler(slot.dtype, Filler::zeros);
  const bool as_input = slot.input.has_value() != (gaps_ == Gaps::swapped);
  return filler(slot.dtype, as_input ? Filler::input_poison : Filler::output_poison);
}

bool Memory::guards_hold(const Slot& slot, const Region& region) const {
  const auto [start, end] = *region.middle;
  const auto holds = [&](std::size_t from, std::size_t to) {
    return holds_repeated(backend_, *slot.buffer, from, to - from, filler_of(slot));
  };
  return holds(region.offset, start) && holds(end, region.offset + region.bytes);
}

std::vector<std::byte> Memory::image(const Slot& slot, const Region& region,
                                     const Tensor* values) const {
  const std::int64_t size = size_of(slot.dtype);
  std::vector<std::byte> bytes = repeated(filler_of(slot), region.bytes);
  if (values != nullptr) scatter_bytes(values->storage(), region.layout, size, bytes.data());
  if (is_packed(slot.dtype)) {
    for (std::byte& code : bytes) code &= low_half;
  }
  return bytes;
}

std::vector<std::byte> Memory::found_in(const Slot& slot, const Region& region) const {
  const bool packs = is_packed(slot.dtype);
  std::vector<std::byte> found(packs ? region.bytes / 2 : region.bytes);
  backend_.read(*slot.buffer, region.offset, found);
  return packs ? unpacked_nibbles(found, 2 * std::ssize(found)) : found;
}

void Memory::write(const Slot& slot, Buffer& buffer, const Source* source) {
  for (const Tile& tile : tiling_.tiles()) {
    const Region part = region(slot, tile);
    const std::optional<Tensor> values =
        source != nullptr ? std::optional((*source)(tile)) : std::nullopt;
    if (part.middle) {
      const auto [start, end] = values ? *part.middle : std::pair(part.offset, part.offset);
      write_repeated(backend_, buffer, part.offset, start - part.offset, filler_of(slot));
      if (end > start) backend_.write(buffer, start, values->storage().first(end - start));
      write_repeated(backend_, buffer, end, part.offset + part.bytes - end, filler_of(slot));
    } else {
      std::vector<std::byte> bytes = image(slot, part, values ? &*values : nullptr);
      if (is_packed(slot.dtype)) bytes = packed_nibbles(bytes);
      backend_.write(buffer, part.offset, bytes);
    }
    if (!tiling_.splits(slot.layout.shape)) break;
  }
}

void Memory::load(const std::vector<Source>& inputs, Gaps gaps) {
  gaps_ = gaps;
  for (const Slot& slot : slots_) {
    write(slot, *slot.buffer, slot.input && !slot.remote ? &inputs[*slot.input] : nullptr);
  }
  if (std::ranges::any_of(slots_, &Slot::remote)) fetch_remote(inputs);
}

// Each remote input is made by a kernel on the peer, queued behind a slow one. All that may wait
// (allocating, writing, compiling) comes first, so that nothing here hides a missing wait.
void Memory::fetch_remote(const std::vector<Source>& inputs) {
  const auto stage = [&](std::size_t bytes) {
    return staging_.emplace_back(backend_.allocate(peer_, bytes)).get();
  };
  std::vector<std::function<void()>> work;
  const auto queue = [&](std::unique_ptr<Executable> kernel, Buffer* from, Buffer* to) {
    Executable* producer = producers_.emplace_back(std::move(kernel)).get();
    work.emplace_back([=] { producer->run(std::array{from, to}); });
  };

  const Value row = input("ballast", DType::f32, {1 << 17});
  if (auto slow =
          compile_one(backend_, row, sum(row, {0}), Layout::dense(row.shape()), {}, peer_)) {
    const std::vector<std::byte> zeros(row.shape()[0] * sizeof(float));
    Buffer* from = stage(zeros.size());
    backend_.write(*from, 0, zeros);
    queue(std::move(slow), from, stage(sizeof(float)));
  }

  std::vector<std::pair<Buffer*, Buffer*>> copies;
  for (const Slot& slot : slots_) {
    if (!slot.remote || !slot.input) continue;
    Layout stored = slot.layout;
    stored.shape = stored_shape(stored.shape, stored.strides);
    const Value x = input("x", slot.dtype, stored.shape);
    auto producer = compile_one(backend_, x, x, stored, stored, peer_);
    Buffer* made = stage(buffer_bytes(slot.dtype, slot.layout));
    write(slot, *made, producer ? nullptr : &inputs[*slot.input]);
    if (producer) {
      Buffer* from = stage(buffer_bytes(slot.dtype, slot.layout));
      write(slot, *from, &inputs[*slot.input]);
      queue(std::move(producer), from, made);
    }
    copies.emplace_back(made, slot.buffer.get());
  }
  for (const auto& start : work) start();
  for (const auto& [from, to] : copies) backend_.copy(*from, *to);
}

std::vector<Tensor> Memory::outputs(const Tile& tile, std::optional<Fault>& fault) {
  std::vector<Tensor> results;
  for (const Argument& output : program_.outputs) {
    const Slot& slot = slots_[output.buffer];
    const Region part = region(slot, tile);
    if (part.middle && guards_hold(slot, part)) {
      std::vector<std::byte> bytes(part.middle->second - part.middle->first);
      if (!bytes.empty()) backend_.read(*slot.buffer, part.middle->first, bytes);
      results.emplace_back(slot.dtype, Layout::dense(part.layout.shape), std::move(bytes));
      continue;
    }
    const std::vector<std::byte> found = found_in(slot, part);
    results.push_back(gathered(slot.dtype, found.data(), part.layout));
    std::vector<std::byte> expected = image(slot, part, &results.back());
    // The spare half of a packed tensor's last byte is its own.
    if (const std::int64_t end = part.layout.extent(); is_packed(slot.dtype) && end % 2 != 0)
      expected[end] = found[end];
    const auto change = first_change(found, expected, slot.dtype);
    const auto start = static_cast<std::int64_t>(part.offset) / size_of(slot.dtype);
    if (change && !fault) fault = stray_write(slot.name, slot.layout, start + *change);
  }
  return results;
}

void Memory::check_inputs(const Tile& tile, const std::vector<Tensor>& inputs,
                          std::optional<Fault>& fault) {
  for (const Slot& slot : slots_) {
    if (fault || slot.written || !slot.input) continue;
    const Region part = region(slot, tile);
    if (part.middle && guards_hold(slot, part) &&
        holds_repeated(backend_, *slot.buffer, part.middle->first,
                       part.middle->second - part.middle->first, inputs[*slot.input].storage())) {
      continue;
    }
    const std::vector<std::byte> found = found_in(slot, part);
    const auto change = first_change(found, image(slot, part, &inputs[*slot.input]), slot.dtype);
    if (!change) continue;
    bool inside = false;
    for_each_position(part.layout, [&](std::int64_t position) { inside |= position == *change; });
    const std::int64_t position =
        (static_cast<std::int64_t>(part.offset) / size_of(slot.dtype)) + *change;
    fault = !inside ? stray_write(slot.name, slot.layout, position)
                    : Fault{slot.remote ? Cause::input_not_copied : Cause::input_changed,
                            fmt::format("After the run, {} does not hold what it was given, at "
                                        "position {} of its buffer.",
                                        slot.name, position - guard_elements)};
  }
}

}  // namespace opdiff
