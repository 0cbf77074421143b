#pragma once

#include "opdiff/kernel.hpp"
#include "trial/case.hpp"

namespace opdiff {

struct KernelData {
  using Call = Kernel::Call;

  Case what;
  Call forward;
  Call backward;
  Layouts layouts = Layouts::dense;
  bool in_place = false;
  bool has_own_fills = false;
  std::string memory;  ///< a built-in backend, or empty for the host
  Contract contract;
};

/// The kernel's case, with shapes, fills and pins chosen where the user has given none.
CaseData completed_case(const KernelData& kernel);

bool is_among(Layouts taken, const Layout& layout);

}  // namespace opdiff
