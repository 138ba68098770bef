#include "cli/testing/measure.h"

#include <algorithm>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/text.h"
#include "envspec/store/store.h"

namespace dsec {

void Timings::Time(const std::function<void()>& work) {
  const Deadline start = Clock::now();
  work();
  milliseconds_.push_back(1e3 * Seconds(Clock::now() - start));
}

double Timings::Median() {
  std::ranges::sort(milliseconds_);
  return milliseconds_.at(milliseconds_.size() / 2);
}

std::string Require(const Outcome& outcome) {
  if (outcome.code != 0) throw Error(Code::kInternal, outcome.out + outcome.err);
  return outcome.out;
}

void RequirePassed(const Outcome& outcome, int count) {
  if (ParseJson(Require(outcome))["passed"] != count) throw Error(Code::kInternal, outcome.out);
}

double Measure(const TestHome& home, const std::string& script) {
  return std::stod(HostShell(script, home.folder().path()));
}

void UnpackImage(const TestHome& home, const std::string& image) {
  Store store(home.home());
  std::string script = "mkdir -p layers/empty layers/all; cd layers\n";
  std::string lower = "empty";
  for (int i = 0; const Digest& layer : store.GetImage(store.Resolve(image)).digests()) {
    script += fmt::format("mkdir {0}; mount -t erofs -o ro {1} {0}\n", ++i,
                          ShellQuote(store.layers().File(layer).native()));
    lower = fmt::format("{}:{}", i, lower);
  }
  script +=
      fmt::format("mount -t overlay -o lowerdir={} overlay all; cp -a all ../root; sync", lower);
  HostShell("unshare -m sh -ec " + ShellQuote(script), home.folder().path());
}

}  // namespace dsec
