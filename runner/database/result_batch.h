// Commits the results of light rollouts (rollout_log.h) together.
//
// A commit costs more than all else that the runner does for such a rollout. One whose result dies
// here with the process is still pending and was announced to nobody: it is simply graded again.

#pragma once

#include <functional>
#include <vector>

#include "base/fiber.h"
#include "runner/database/rollout_log.h"

namespace dsec {

class ResultBatch {
 public:
  // `committed` hears of each result once it is safe.
  ResultBatch(Database& database, std::function<void(Status)> committed)
      : database_(database), committed_(std::move(committed)) {}
  ResultBatch(const ResultBatch&) = delete;
  ResultBatch& operator=(const ResultBatch&) = delete;
  ~ResultBatch();

  void Add(RolloutLog log, Judgement judgement);
  void Commit();
  // Commits each result within a twentieth of a second, until it is cancelled.
  [[noreturn]] void KeepCommitting();

 private:
  struct Result {
    RolloutLog log;
    Judgement judgement;
  };

  Database& database_;
  std::function<void(Status)> committed_;
  std::vector<Result> waiting_;
  Condition added_;
};

}  // namespace dsec
