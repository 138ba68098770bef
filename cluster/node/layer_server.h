// Serves the layers that are not here whole as files, through FUSE, so that the kernel can mount
// them.
//
// It is a process of its own. Were it threads of the node, a node that was killed while it waited
// for one of those files could never finish dying.

#pragma once

#include <map>
#include <string>

#include "base/units.h"
#include "sdk/home.h"

namespace dsec {

// How a layer's reads have gone.
struct LayerTrouble {
  int64_t failures = 0;
  std::string cause;
  Duration waited{};  // The time during which one was under way.

  static void Fields(auto& self, auto&& field) {
    field("failures", self.failures);
    field("cause", self.cause);
    field("waited", self.waited);
  }
};

// The filesystem has a file for each layer, named by the digits of its digest. This one has, as
// JSON, the trouble of each by that name. A failure is in it before the read that failed returns.
inline constexpr const char* kTroubleFile = "trouble";
inline constexpr int kFuseDescriptor = 3;

// Until standard input ends.
[[noreturn]] void ServeLayers(const Home& home);

}  // namespace dsec
