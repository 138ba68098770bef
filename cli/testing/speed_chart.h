// Draws the figures of speed_bench.cc as bars, in an SVG that suits light and dark pages.

#pragma once

#include <map>
#include <string>

namespace dsec {

// By benchmark and counter, as in "HumanEval/fncall_ms".
using Figures = std::map<std::string, double>;

// What was not measured is left out.
std::string DrawSpeedChart(const Figures& figures);

}  // namespace dsec
