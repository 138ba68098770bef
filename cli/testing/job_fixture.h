// For tests that run jobs through the real binary.

#pragma once

#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "sdk/testing/test_home.h"

namespace dsec {

class JobTest : public HomeTest {
 protected:
  // Writes tasks.jsonl, with the ids 0 to `count` - 1.
  void WriteTasks(int count);
  // Writes eval.toml: the fixture image, tasks.jsonl and then `rest`, which starts within [tasks].
  void WriteManifest(const std::string& rest, const std::string& image = kFixtureImage);

  // `dsec run eval.toml --json`, with a --set for each override.
  Invocation StartRun(const std::vector<std::string>& overrides = {});
  // The same, to its end. Expects `code`, and returns the summary.
  Json RunJob(const std::vector<std::string>& overrides = {}, int code = 0);
  // Runs any command, expects `code`, and parses its output.
  Json Dsec(const std::vector<std::string>& arguments, int code = 0);

  // Of the newest job.
  Json Results() { return Dsec({"results", "--json"}); }
  // One key of every result.
  std::vector<Json> Column(const std::string& key);
  // The first value that a query of the job database gives, or 0.
  int64_t Query(const char* sql);

  // The only sandbox, once it has the file `path`.
  Sandbox AwaitFile(const std::string& path);
  size_t CountLayers() { return ListFolder(home().home().store() / "layers").size(); }
};

// Has these members, among others.
MATCHER_P(HasMembers, members, "has the members " + std::string(members)) {
  Json merged = arg;
  merged.update(ParseJson(members));
  return merged == arg;
}

}  // namespace dsec
