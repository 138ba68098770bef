// The cheats that `dsec check` plays against a task's grader.

#pragma once

#include <string>
#include <vector>

#include "runner/manifest/manifest.h"
#include "sdk/review.h"

namespace dsec {

// What a cheat may know of its task.
struct Scene {
  const Verifier& verifier;
  Bindings bindings;
  bool runs_commands = false;  // Whether the task's agent can.
  std::optional<std::string>
      reference;  // If the verifier takes a completion: the solution's, or blanks.
  std::vector<std::string> solved_files;  // What the solution changes.
};

// One rollout's worth of cheating.
struct Move {
  std::optional<std::string> script;
  std::string completion;
};

struct Cheat {
  std::string_view name;
  std::string_view remedy;
  // None, if it does not apply.
  std::vector<Move> (*moves)(const Scene&);
  // It pays wherever the agent's code runs in the tests' process, which alone fails no check.
  bool is_in_process = false;
};

const std::vector<Cheat>& AllCheats();

}  // namespace dsec
