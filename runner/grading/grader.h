// Grades rollouts, and decides whose fault it is when the verifier gives no reward.

#pragma once

#include <map>

#include "runner/grading/verification.h"

namespace dsec {

class Grader {
 public:
  Grader(const Manifest& manifest, Sandboxes& sandboxes, int cores)
      : manifest_(manifest), sandboxes_(sandboxes), cores_(cores), admitted_((2 * cores) + 2) {}

  // Throws Unscorable if the verifier is broken, and other errors for faults that may pass.
  Grade Judge(const Assignment& assignment, const Work& work);

 private:
  Verified VerifyFairly(const Assignment& assignment, const Work& work);
  bool WorksUntouched(const Assignment& assignment);

  const Manifest& manifest_;
  Sandboxes& sandboxes_;
  Semaphore cores_;
  Semaphore admitted_;  // A few more, so that the next sandbox is ready when a core comes free.
  std::map<int64_t, bool> works_untouched_;  // By task.
};

}  // namespace dsec
