#include "runner/grading/reward.h"

namespace dsec {

Score Score::Failure(const ExecResult& result) {
  Score score{.shortfall = Verdict::kRuntimeError, .detail = result.Describe()};
  if (result.exit == Exit::kReturned) score.shortfall = Verdict::kWrongAnswer;
  if (result.exit == Exit::kTimedOut) score.shortfall = Verdict::kTimeout;
  if (result.exit == Exit::kOutOfMemory) score.shortfall = Verdict::kOutOfMemory;
  return score;
}

}  // namespace dsec
