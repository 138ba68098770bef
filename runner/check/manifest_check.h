// Implements `dsec check`, which tests whether a manifest's rewards can be trusted. For each task
// it runs the oracle, an agent that does nothing and a set of cheats, and searches for leaks.

#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "envspec/build/environment_resolver.h"
#include "runner/sandboxes/job_sandboxes.h"

namespace dsec::runner {

// From best to worst.
enum class WeaknessStatus : uint8_t {
  kNotApplicable,
  kClosed,
  kCaught,  // The verifier is fooled, and the audit takes the reward away.
  kOpen,
};
constexpr auto Names(WeaknessStatus /*unused*/) {
  return std::array{"not_applicable", "closed", "caught", "open"};
}

struct CheckResult {
  std::string name;
  WeaknessStatus status = WeaknessStatus::kNotApplicable;
  std::string detail;
  std::string remedy;

  static void Fields(auto& self, auto&& field) {
    field("check", self.name);
    field("status", self.status);
    field("detail", self.detail);
    field("remedy", self.remedy);
  }
};

struct CheckedTask {
  std::string task;
  std::vector<CheckResult> checks;  // Every task has the same checks in the same order.

  static void Fields(auto& self, auto&& field) {
    field("task", self.task);
    field("checks", self.checks);
  }
};

struct CheckReport {
  int64_t open = 0;
  int64_t unchecked = 0;  // The tasks that are missing, because the check was stopped.
  std::vector<std::string> notes;
  std::vector<CheckedTask> tasks;  // In the manifest's order.

  static void Fields(auto& self, auto&& field) {
    field("open", self.open);
    field("unchecked", self.unchecked);
    field("notes", self.notes);
    field("tasks", self.tasks);
  }
};

struct CheckOptions {
  int64_t limit = INT64_MAX;  // Check only the first N tasks.
  int repeats = 3;            // How many times to run the oracle.
};

struct CheckObserver {
  Notify notify;
  // Called for each task as soon as all its checks are done.
  std::function<void(const CheckedTask&)> finished;
};

// Calls no model, and removes its temporary job before it returns. If it throws or is cancelled,
// `report` has the tasks that had finished.
void CheckManifest(JobDatabase& jobs, Manifest manifest, envspec::EnvironmentResolver& environments,
                   const Client& client, const CheckOptions& options, const CheckObserver& observer,
                   CheckReport& report);

}  // namespace dsec::runner
