// A manifest, parsed and checked. docs/manifests.md describes the keys.
//
// Parsing reads no other file, so a job's stored copy parses wherever and whenever it is resumed.

#pragma once

#include <memory>
#include <optional>
#include <string>

#include "runner/agents/agent.h"
#include "runner/audit/audit_policy.h"
#include "runner/grading/verifier.h"
#include "runner/manifest/rows.h"
#include "runner/manifest/template.h"

namespace dsec {

struct TaskSource {
  RowFile file;
  std::string id = "id";
  Template prompt;
  FilesTemplate files;
};

struct AgentLimits {
  Duration timeout = 1h;
  Duration step_timeout = 10min;
  Bytes max_output = KiB(16);  // Of each stream of each command.
};

// A checkpoint is due when either is reached.
struct CheckpointPolicy {
  std::optional<int> every_steps;
  std::optional<Duration> every = 10s;
};

struct Gate {
  std::optional<double> min_reward;
  int64_t max_errors = 0;
  std::optional<int64_t> max_flagged;
};

struct Manifest {
  TomlSource source;
  std::string name;
  Template env;
  Path env_folder;  // What a spec's path is relative to.
  std::string env_where;
  int samples = 1;
  std::optional<int> concurrency;
  Runtime runtime;
  TaskSource tasks;
  Solution solution;
  std::unique_ptr<Agent> agent;
  AgentLimits limits;
  Verifier verifier;
  AuditPolicy audit;
  CheckpointPolicy checkpoints;
  Gate gate;

  // Renders every template for `row`, so that a bad field is found before anything runs.
  void Check(const Json& row) const;
};

Manifest ParseManifest(TomlSource source);

}  // namespace dsec
