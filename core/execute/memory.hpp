#pragma once

// The buffers of one call. opdiff owns every byte of them, and checks every byte afterwards.

#include "judge/verdict.hpp"
#include "opdiff/backend.hpp"
#include "tensor/poison.hpp"
#include "trial/tiling.hpp"

namespace opdiff {

/// A dense tensor of the poison that outputs start with.
Tensor poisoned_output(const Type& type);

/// The bytes that all the buffers of `program` take.
std::size_t bytes_needed(const Program& program);

// These two make one call for each repeat of `pattern`, which is cheap in host memory alone.

void write_repeated(Backend& backend, Buffer& buffer, std::size_t offset, std::size_t bytes,
                    std::span<const std::byte> pattern);
bool holds_repeated(Backend& backend, Buffer& buffer, std::size_t offset, std::size_t bytes,
                    std::span<const std::byte> pattern);

class Memory {
 public:
  /// What lies around and between the elements of inputs. With `swapped`, inputs and outputs have
  /// each other's poison.
  enum class Gaps : std::uint8_t { poison, zeros, swapped };

  /// `remote` says which inputs are made on the device `peer`.
  Memory(Backend& backend, const Program& program, const Tiling& tiling, std::vector<bool> remote,
         int peer);

  /// Writes the inputs and poisons all else. For remote inputs, it only starts the work.
  void load(const std::vector<Source>& inputs, Gaps gaps = Gaps::poison);
  std::span<Buffer* const> buffers() const { return buffers_; }

  /// Reads one tile of each output, dense.
  std::vector<Tensor> outputs(const Tile& tile, std::optional<Fault>& fault);
  /// Compares one tile of each input's buffer with what was written there.
  void check_inputs(const Tile& tile, const std::vector<Tensor>& inputs,
                    std::optional<Fault>& fault);

 private:
  struct Slot {
    std::string name;
    DType dtype;
    Layout layout;
    std::optional<std::size_t> input;
    bool written = false;  ///< by the program
    bool remote = false;
    std::unique_ptr<Buffer> buffer;
  };

  /// The part of a slot's buffer that belongs to a tile, guard bands included. A packed buffer is
  /// one region, which counts a byte for each element.
  struct Region {
    std::size_t offset;  ///< in bytes
    std::size_t bytes;
    Layout layout;  ///< of the tile's elements, within the region
    /// If they are dense and in host memory, the bytes at which they start and end. Such a region
    /// is written and read in three parts, with no image of the whole.
    std::optional<std::pair<std::size_t, std::size_t>> middle;
  };

  Region region(const Slot& slot, const Tile& tile) const;
  std::span<const std::byte> filler_of(const Slot& slot) const;
  /// For a region with a middle: whether what lies around that is as it was written.
  bool guards_hold(const Slot& slot, const Region& region) const;
  /// What the region holds before the run. Without `values`, it is all poison.
  std::vector<std::byte> image(const Slot& slot, const Region& region, const Tensor* values) const;
  /// What it holds now.
  std::vector<std::byte> found_in(const Slot& slot, const Region& region) const;
  void write(const Slot& slot, Buffer& buffer, const Source* source);
  void fetch_remote(const std::vector<Source>& inputs);

  Backend& backend_;
  const Program& program_;
  const Tiling& tiling_;
  int peer_;
  bool is_host_;
  Gaps gaps_ = Gaps::poison;
  std::vector<Slot> slots_;
  std::vector<Buffer*> buffers_;
  /// What makes the remote inputs. It has to live as long as its work may go on.
  std::vector<std::unique_ptr<Buffer>> staging_;
  std::vector<std::unique_ptr<Executable>> producers_;
};

}  // namespace opdiff
