// Measures work that is shaped like real use: an agent in a repository, a contest problem with many
// cases, and a trainer's load on /run_code.

#include <benchmark/benchmark.h>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/codec/json.h"
#include "base/net/tcp.h"
#include "cli/testing/baselines.h"
#include "cli/testing/cluster_fixture.h"
#include "cli/testing/measure.h"

namespace dsec::cli {
namespace {

constexpr const char* kRepository = DSEC_BUILD_FOLDER "/bench-repository";
constexpr const char* kTestSuite = "python3 -m pytest -q toolz/tests/test_dicttoolz.py";

// An agent looks around, edits a file and runs the tests once.
std::vector<std::string> AgentSteps() {
  std::vector<std::string> steps = {"ls -R toolz", "git log --oneline"};
  for (const char* name : {"merge", "valmap", "keymap", "assoc", "dissoc"}) {
    steps.insert(steps.end(),
                 {fmt::format("grep -rn 'def {}' toolz", name),
                  fmt::format("sed -n '/^def {}(/,+30p' toolz/dicttoolz.py", name),
                  fmt::format("grep -c {} toolz/tests/test_dicttoolz.py", name),
                  fmt::format("sed -i 's/^def {}(.*/&  # Checked./' toolz/dicttoolz.py", name),
                  "git diff --stat"});
  }
  steps.insert(steps.end(), {kTestSuite, "git status --short", "git diff"});
  return steps;
}

// podman runs the same steps and then the tests in one container, and records nothing.
void AgentInRepository(benchmark::State& state) {
  if (!exists(Path(kRepository))) {
    state.SkipWithError("the repository is missing; scripts/bench fetches it");
    return;
  }
  const int rollouts = ScaledCount(200);
  const int at_once = 2 * UsableCores();
  const TestHome home;
  home.folder().Write("env.toml", fmt::format(R"(name = "repository"
      base.spec = "{}/testdata/examples/toolbox.toml"
      workspace.copy = "{}"
      workspace.run = ["git init -q && git add . && git -c user.name=x -c user.email=x commit -qm x"]
      workspace.network = "none")",
                                              DSEC_SOURCE_FOLDER, kRepository));
  StdoutOrThrow(home.Run({"build", "env.toml"}));
  UnpackImage(home, "repository");
  std::vector<std::string> steps = AgentSteps();
  home.folder().Write("tasks.jsonl", R"({"id": 0})");
  home.folder().Write("eval.toml",
                      fmt::format("env = 'repository'\nsamples = {}\nconcurrency = {}\n"
                                  "tasks.file = 'tasks.jsonl'\nverify.run = '{}'\n"
                                  "agent = {{kind = 'script', steps = {}}}",
                                  rollouts, at_once, kTestSuite, ToJson(steps)));
  steps.emplace_back(kTestSuite);
  while (state.KeepRunning()) {
    const Duration ours = RunWholeJob(home, "eval.toml", {}, rollouts).time;
    const Duration podman =
        TimeOf([&] { RunStepsInPodman(home.folder().path(), steps, rollouts, at_once); });
    state.counters = {{"dsec_s", Seconds(ours)},
                      {"podman_s", Seconds(podman)},
                      {"ratio", Seconds(ours) / Seconds(podman)}};
  }
}
BENCHMARK(AgentInRepository)->Iterations(1);

constexpr const char* kDoubling = "import math\nprint(2 * int(input()))\n";

// The time that bare Python takes for `count` runs of kDoubling.
Duration TimeBareDoubling(const TestHome& home, int count) {
  home.folder().Write("root/main.py", std::string("input = lambda: '1'\n") + kDoubling);
  return TimeOf([&] {
    RunChrootLoop(home.folder().path(), fmt::format("seq {}", count), "/usr/bin/python3 /main.py");
  });
}

void ContestCases(benchmark::State& state) {
  constexpr int kCases = 100;
  const int rollouts = ScaledCount(20);
  const TestHome home;
  UnpackImage(home, kFixtureImage);
  Json row = {{"solution", kDoubling}};
  for (int i = 0; i < kCases; ++i) row["cases"].push_back({{"input", i}, {"output", 2 * i}});
  home.folder().Write("tasks.jsonl", Dump(row));
  home.folder().Write("eval.toml", fmt::format(R"(env = "python"
      samples = {}
      tasks.file = "tasks.jsonl"
      solution.completion = "{{{{solution}}}}"
      agent.kind = "oracle"
      [verify]
      reward = "cases"
      files."main.py" = "{{{{completion}}}}"
      run = ["python3", "main.py"]
      cases.from = "{{{{cases}}}}")",
                                               rollouts));
  TimingSamples ours;
  TimingSamples bare;
  while (state.KeepRunning()) {
    ours.Add(RunWholeJob(home, "eval.toml", {}, rollouts).time);
    bare.Add(TimeBareDoubling(home, rollouts * kCases));
  }
  state.counters = {{"dsec_ms", ours.Median()},
                    {"bare_python_ms", bare.Median()},
                    {"ratio", ours.Median() / bare.Median()}};
}
BENCHMARK(ContestCases)->Iterations(1);

// Each client sends its next request as soon as it has the last one's answer.
void RunCodeLoad(benchmark::State& state) {
  const auto clients = state.range(0);
  const int requests = ScaledCount(10'000);
  DsecServer node;
  const TestHome& home = node.home();
  UnpackImage(home, kFixtureImage);
  node.Start({"node", "serve", "--run-code", kFixtureImage});
  const IpEndpoint address =
      ResolveEndpoint(node.url().substr(std::string_view("http://").size())).front();
  const HttpRequest request{
      .method = "POST",
      .target = "/run_code",
      .headers = {{"authorization", std::string("Bearer ") + kAdminToken}},
      .body = Dump({{"language", "python"}, {"code", kDoubling}, {"stdin", "21"}})};
  TimingSamples each;
  int unsent = requests;
  const auto keep_sending = [&] {
    for (HttpConnection connection(ConnectTcp(address, After(1min)).value()); unsent-- > 0;) {
      each.Time([&] {
        const std::string reply = connection.Exchange(request, After(1min)).body;
        if (!Contains(reply, R"("stdout":"42\n")")) throw Error(Code::kInternal, reply);
      });
    }
  };
  while (state.KeepRunning()) {
    const Duration all = TimeOf([&] {
      RunFibers([&] {
        FiberGroup sending;
        for (int i = 0; i < clients; ++i) sending.Spawn(keep_sending);
        sending.Join();
      });
    });
    const int runs = requests / 10;
    state.counters = {{"per_s", requests / Seconds(all)},
                      {"median_ms", each.Median()},
                      {"p99_ms", each.Quantile(0.99)},
                      {"bare_python_per_s", runs / Seconds(TimeBareDoubling(home, runs))}};
  }
}
BENCHMARK(RunCodeLoad)->ArgName("clients")->Arg(4)->Arg(64)->Iterations(1);

}  // namespace
}  // namespace dsec::cli
