// Measures the CPU time that a rollout takes on the busiest thread of the node and of the runner.
// That time, and not the number of cores, limits a large machine.

#include <benchmark/benchmark.h>

#include <algorithm>
#include <numeric>

#include <fmt/format.h>

#include "cli/testing/measure.h"
#include "sdk/client/http_routing.h"

namespace dsec::cli {
namespace {

constexpr int kCoresOfLargeNode = 192;

// The CPU time so far of each of the process's threads, in milliseconds.
std::vector<double> CpuTimeOfThreads(pid_t pid) {
  std::vector<double> times;
  const Path threads = fmt::format("/proc/{}/task", pid);
  for (const std::string& thread : ListFolder(threads)) {
    Succeeds([&] { times.push_back(std::stod(ReadFile(threads / thread / "schedstat")) / 1e6); });
  }
  return times;
}

// Runs the job, and returns the CPU time of the runner's busiest thread for each rollout.
double RunAndMeasureRunner(const TestHome& home, int rollouts) {
  DsecProcess run = home.Start({"run", WriteNoOpManifest(home, 1, rollouts), "--json"});
  // Until it is reaped, its main thread's time can still be read.
  Stream(Duplicate(run.process().pidfd())).AwaitReadable();
  const double time = std::ranges::max(CpuTimeOfThreads(run.process().pid()));
  RequirePassed(run.Wait(), rollouts);
  return time / rollouts;
}

void SerialCpuOfNode(benchmark::State& state) {
  const int rollouts = ScaledCount(5000);
  TestHome home;
  home.environment()["DSEC_NODE_THREADS"] = std::to_string(state.range(0));
  home.environment()["DSEC_RUNNER_THREADS"] = std::to_string(state.range(1));
  DsecProcess node = home.Start({"node", "serve"});
  Eventually([&] { return ConnectUnix(home.home().socket()).has_value(); });
  while (state.KeepRunning()) {
    double runner = 0;
    const Duration time = TimeOf([&] { runner = RunAndMeasureRunner(home, rollouts); });
    const std::vector<double> threads = CpuTimeOfThreads(node.process().pid());
    state.counters = {{"busiest_thread_ms", std::ranges::max(threads) / rollouts},
                      {"all_threads_ms", std::reduce(threads.begin(), threads.end()) / rollouts},
                      {"runner_ms", runner},
                      {"rollouts_per_s", rollouts / Seconds(time)}};
  }
}
// The numbers of threads that a machine has with 2 cores, and with 64.
BENCHMARK(SerialCpuOfNode)
    ->ArgNames({"node_threads", "runner_threads"})
    ->Args({1, 1})
    ->Args({8, 3})
    ->Iterations(1);

// Answers as a large node would, at once and without running anything.
HttpResponse AnswerWithoutSandboxes(const HttpRequest& request) {
  RoutedRequest call(request, {"/v1/sandboxes/"});
  call.On(api::kPing, [](Nothing) { return std::string("pong"); });
  call.On(api::kNode, [](Nothing) { return NodeInfo{.cores = kCoresOfLargeNode}; });
  call.On(api::kFind, [](const FindRequest&) { return SandboxList(); });
  call.On(api::kCreate, [](const CreateRequest& body) {
    return SandboxInfo{
        .id = {RandomHex(20)}, .node = "simulated", .image = body.image, .labels = body.labels};
  });
  call.On(api::kExec, [](const Command&) { return ExecResult(); });
  call.On(api::kStop, [](Nothing done) { return done; });
  call.On(api::kRelease, [](const ReleaseRequest&) { return Nothing(); });
  return call.Finish();
}

void SerialCpuOfBusyRunner(benchmark::State& state) {
  const int rollouts = ScaledCount(50'000);
  TestHome home;
  const Path socket = home.folder().path() / "simulated.sock";
  home.environment()["DSEC_URL"] = "unix:" + socket.native();
  home.environment()["DSEC_RUNNER_THREADS"] = std::to_string(state.range(0));
  RunFibers([&] {
    Stream listener = ListenUnix(socket);
    FiberGroup serving;
    serving.Spawn([&] {
      for (;;) {
        serving.Spawn([client = std::make_shared<HttpConnection>(Accept(listener))] {
          client->Serve(AnswerWithoutSandboxes, FailureResponse);
        });
      }
    });
    while (state.KeepRunning()) {
      double runner = 0;
      const Duration time = TimeOf([&] { runner = RunAndMeasureRunner(home, rollouts); });
      state.counters = {{"runner_ms", runner}, {"rollouts_per_s", rollouts / Seconds(time)}};
    }
  });
}
BENCHMARK(SerialCpuOfBusyRunner)->ArgName("runner_threads")->Arg(1)->Arg(3)->Iterations(1);

}  // namespace
}  // namespace dsec::cli
