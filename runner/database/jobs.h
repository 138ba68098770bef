// The jobs of a home, and who owns each.

#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/lock.h"
#include "base/sqlite.h"
#include "base/toml.h"
#include "sdk/home.h"
#include "sdk/state.h"

namespace dsec {

using JobId = Id<struct JobTag>;

// A job that is loading or being removed is invisible, and is swept once nobody owns it. A hosted
// one is open, and waits for a trainer.
enum class Phase : uint8_t { kLoading, kOpen, kHosted, kCancelled, kRemoving };
constexpr auto Names(Phase /*unused*/) {
  return std::array{"loading", "open", "hosted", "cancelled", "removing"};
}

struct Job {
  int64_t key = 0;
  JobId id;
  std::string name;
  double created = 0;
  JobId origin;  // The job whose agent did the work: itself, unless it is a regrade.
  TomlSource manifest;

  // Holds the layers of its rollouts. A regrade shares its origin's.
  [[nodiscard]] Holder holder() const { return {"jobs/" + origin.text}; }
  [[nodiscard]] std::string RolloutId(int64_t rollout) const {
    return id.text + "-" + std::to_string(rollout);
  }
};

// A job and the lock that makes this process its only writer.
struct OwnedJob {
  Job job;
  Lock lock;
};

class Jobs {
 public:
  explicit Jobs(const Home& home);

  Database& database() { return database_; }

  // A job in the loading phase.
  OwnedJob Create(const std::string& name, const TomlSource& manifest,
                  const std::optional<JobId>& origin = {});
  // By id or unique prefix; the newest if `prefix` is empty.
  Job Find(const std::string& prefix);
  // Oldest first.
  std::vector<Job> List();

  // Throws kConflict if another process runs it.
  OwnedJob Own(const Job& job);
  bool IsOwned(const Job& job);

  Phase PhaseOf(const Job& job);
  void SetPhase(const Job& job, Phase phase);
  void AddTime(const Job& job, Duration time);
  void AddWarning(const Job& job, const std::string& warning);
  // Whether another job needs the layers of this one.
  bool SharesLayers(const Job& job);

  void Remove(const OwnedJob& owned);
  // Those whose loading or removal was cut short. A check's job is loading until it is removed.
  std::vector<OwnedJob> Abandoned();

 private:
  [[nodiscard]] Path lock_file() const { return home_.database().concat(".lock"); }

  Home home_;
  Database database_;
};

}  // namespace dsec
