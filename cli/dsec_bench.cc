// The figures of docs/performance.md. Each benchmark measures its baseline in the same run, turn
// about, since times drift; its counters are medians.

#include <benchmark/benchmark.h>

#include <fmt/format.h>

#include "sdk/testing/test_home.h"

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  benchmark::SetDefaultTimeUnit(benchmark::kMillisecond);
  if (const auto reason = dsec::WhyNoSandboxes()) {
    fmt::print(stderr, "cannot benchmark: {}\n", *reason);
    return 1;
  }
  benchmark::RunSpecifiedBenchmarks();
  return 0;
}
