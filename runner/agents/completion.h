// Finding the code in what a model wrote.

#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/toml.h"

namespace dsec {

struct Fence {
  std::string language;  // In lower case.
  std::string code;
};

// The fenced code blocks of Markdown. One that is never closed runs to the end.
std::vector<Fence> FindFences(std::string_view text);

enum class Extract : uint8_t { kRaw, kFirstFence, kLastFence };
constexpr auto Names(Extract /*unused*/) { return std::array{"raw", "first_fence", "last_fence"}; }

// The `extract` and `stop` keys of [agent].
struct Extraction {
  Extract extract = Extract::kRaw;
  std::vector<std::string> stop;

  static Extraction Of(const Toml& agent, Extract fallback);

  // Text with no fence is taken whole.
  [[nodiscard]] std::string Apply(std::string text) const;
};

}  // namespace dsec
