// Jobs and their results, for people.

#pragma once

#include <optional>
#include <string>

#include "runner/database/results.h"

namespace dsec {

// On one line.
std::string DescribeFinding(const Finding& finding);

void PrintSummary(const Summary& summary);

void PrintAllResults(Database& database, const Job& job);
// All of a small job; of a large one, the first few rollouts that did not pass.
void PrintHighlights(Database& database, const Job& job, const Summary& summary);

// "0.5", or "-" for none.
std::string FormatReward(std::optional<double> reward);

// What else there is to say about how a rollout went.
std::string NoteOn(const RolloutResult& result);

}  // namespace dsec
