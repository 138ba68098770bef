#include "cluster/node/sandbox/sandbox_disk_limit.h"

namespace dsec::cluster {
namespace {

constexpr Duration kLongestWaitForFreedSpace = 2s;

}  // namespace

Error SandboxDiskLimit::OverLimitError() const {
  return {Code::kCrashed, "the sandbox went past its disk limit of " + Format(limit_)};
}

std::optional<Error> SandboxDiskLimit::Measure(backend::Sandbox& sandbox) {
  allocated_since_measurement_ = {};
  used_ = sandbox.DiskUsed(limit_);
  return used_ > limit_ ? std::optional(OverLimitError()) : std::nullopt;
}

bool SandboxDiskLimit::MayAllocate(backend::Sandbox& sandbox, Bytes size) {
  if (sandbox.writes_to_memory()) return true;
  if (size > limit_) return false;
  const auto fits_limit = [&] {
    return used_.count + allocated_since_measurement_.count + size.count <= limit_.count;
  };
  if (!fits_limit()) Measure(sandbox);
  if (!fits_limit()) return false;
  if (!host_.ReserveForAllocation(size)) {
    last_refusal_by_host_ = Clock::now();
    return false;
  }
  allocated_since_measurement_.count += size.count;
  return true;
}

bool SandboxDiskLimit::HasHostLackedSpaceSince(Deadline start) {
  return host_.WasFullSince(start) || (last_refusal_by_host_ && *last_refusal_by_host_ >= start);
}

Error SandboxDiskLimit::DiagnoseLackOfSpace(backend::Sandbox& sandbox) {
  if (std::optional<Error> over_limit = Measure(sandbox)) return *over_limit;
  if (sandbox.MayHoldUnmeasuredFiles()) {
    // The end of its processes frees those files and no others, which shows their size.
    const uint64_t most_free_within_limit = host_.Free().count + (limit_.count - used_.count);
    sandbox.Kill();
    for (const Deadline deadline = After(kLongestWaitForFreedSpace); Clock::now() < deadline;) {
      SleepFor(10ms);
      if (host_.Free().count > most_free_within_limit) return OverLimitError();
    }
  }
  return {Code::kLost, "the host ran out of disk"};
}

}  // namespace dsec::cluster
