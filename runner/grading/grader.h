// Grades a rollout in a new sandbox, on the pristine image plus the changes that are kept.

#pragma once

#include <map>
#include <variant>

#include "base/semaphore.h"
#include "runner/rollout/sandboxes.h"

namespace dsec {

class Grader {
 public:
  Grader(const Manifest& manifest, Sandboxes& sandboxes, int cores)
      : manifest_(manifest), sandboxes_(sandboxes), cores_(cores), admitted_((2 * cores) + 2) {}

  // Throws Unscorable if the verifier is broken, and other errors for faults that may pass.
  Grade Judge(const Assignment& assignment, const Work& work);

 private:
  enum class Company : uint8_t { kShared, kAlone };

  struct Verification {
    Grade grade;
    std::optional<NoReward> no_reward;
    bool starved = false;  // It timed out while it waited for a core.
  };

  Verification Verify(const Assignment& assignment, const Work& work, Company company);
  double Score(const Sandbox& sandbox, const Bindings& bindings, Company company,
               std::optional<ExecResult>& last);
  bool WorksUntouched(const Assignment& assignment);

  const Manifest& manifest_;
  Sandboxes& sandboxes_;
  Semaphore cores_;     // A verifier's timeout is fair only if it has a core to itself.
  Semaphore admitted_;  // A few more, so that the next sandbox is ready when a core comes free.
  std::map<int64_t, bool> works_untouched_;  // By task.
};

}  // namespace dsec
