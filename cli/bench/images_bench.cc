// Measures what layered images save in builds, on a node with an empty cache, and at each sandbox
// start.

#include <benchmark/benchmark.h>

#include <algorithm>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/codec/json.h"
#include "base/text.h"
#include "cli/testing/local_server.h"
#include "cli/testing/measure.h"
#include "cli/testing/web_server.h"

namespace dsec::cli {
namespace {

constexpr const char* kPythonTask = "python3 -c 'import argparse, json, re, unittest; print(1)'";

// Builds `text`, a spec named `name` on the example spec `base`, and counts the layers made.
int64_t Build(const TestHome& home, const std::string& name, const std::string& base,
              const std::string& text) {
  home.folder().Write(
      "env.toml", fmt::format("name = '{}'\nbase.spec = '{}/testdata/examples/{}.toml'\n{}", name,
                              DSEC_SOURCE_FOLDER, base, text));
  const Json layers = ParseJson(StdoutOrThrow(home.Run({"build", "env.toml", "--json"})))["layers"];
  return std::ranges::count_if(layers, [](const Json& layer) { return layer["cached"] == false; });
}

// The baseline is the first build of the same 100 specs.
void NewToolkit(benchmark::State& state) {
  const TestHome home;
  const auto build_all = [&](int version) {
    int64_t built = 0;
    for (int i = 0; i < 100; ++i) {
      built += Build(home, fmt::format("task{}", i), "python",
                     fmt::format("workspace.run = 'echo {0} > task'\n[[toolkit]]\nname = 'agent'\n"
                                 "version = '{1}'\nrun = 'echo {1} > version'",
                                 i, version));
    }
    return static_cast<double>(built);
  };
  TimingSamples first;
  TimingSamples second;
  while (state.KeepRunning()) {
    first.Time([&] { state.counters["first_layers_built"] = build_all(1); });
    second.Time([&] { state.counters["layers_built"] = build_all(2); });
  }
  state.counters["first_ms"] = first.Median();
  state.counters["new_toolkit_ms"] = second.Median();
}
BENCHMARK(NewToolkit)->Iterations(1);

// An empty home runs Python in an image that nginx serves on loopback. The baseline gets the same
// files from the same server as a tar.gz, unpacks them as they come, and runs it by chroot.
void ColdNode(benchmark::State& state) {
  TestHome home;
  const LocalServer nginx = LocalServer::Nginx(home.folder().path() / "shared");
  const std::string url = "http://" + nginx.address();
  home.environment()["DSEC_STORE"] = url + "/store";
  Build(home, "large", "toolbox",
        "workspace.run = 'head -c 384M /dev/urandom | base64 | split -b 1M'");
  StdoutOrThrow(home.Run({"push", "large"}));
  UnpackImage(home, "large");
  HostShell("tar -C root -I 'gzip -1' -cf shared/root/large.tar.gz .; rm -r root; sync",
            home.folder().path());
  const std::string served = "awk '/GET .*store/ { sum += $3 } END { print sum + 0 }' shared/log";

  TimingSamples dsec_times;
  TimingSamples unpack;
  double fetched = 0;
  double written = 0;
  double unpacked = 0;
  while (state.KeepRunning()) {
    TestHome cold;
    RemoveTree(cold.home().store());
    cold.environment()["DSEC_STORE"] = url + "/store";
    const double before = NumberFromScript(home, served);
    dsec_times.Time(
        [&] { StdoutOrThrow(cold.Run({"shell", "large", "--", "sh", "-c", kPythonTask})); });
    cold.Run({"node", "stop"});
    fetched = std::max(fetched, NumberFromScript(home, served) - before);
    written = std::max(written, NumberFromScript(cold, "du -sB1 home"));
    unpack.Time([&] {
      HostShell(
          fmt::format(
              "mkdir root; curl -s --noproxy '*' {}/large.tar.gz | tar -xzC root; chroot root {}",
              url, kPythonTask),
          home.folder().path());
    });
    unpacked = NumberFromScript(home, "du -sB1 root; rm -r root; sync");
  }
  const double size = NumberFromScript(home, "du -sb shared/root/store/layers");
  state.counters = {{"stored_MB", size / 1e6},
                    {"fetched_percent", 100 * fetched / size},
                    {"written_percent", 100 * written / unpacked},
                    {"dsec_ms", dsec_times.Median()},
                    {"unpack_ms", unpack.Median()},
                    {"times_sooner", unpack.Median() / dsec_times.Median()}};
}
BENCHMARK(ColdNode)->Iterations(3);

// Serves ranges of the files in `folder`, each after `delay`. It refuses uploads, so that no run
// leaves a profile for the next.
HttpResponse ServeWithDelay(const Path& folder, Duration delay, const HttpRequest& request) {
  SleepFor(delay);
  const Path file = folder / request.target.substr(1);
  if (request.method != "GET") return {.status = 405};
  if (!exists(file)) return {.status = 404};
  const std::string range(request.Header("range"));
  if (range.empty()) return {.body = ReadFile(file)};
  const std::vector<std::string_view> ends = Words(range, "bytes=-");
  const uint64_t first = ParseNumber<uint64_t>(ends.at(0)).value();
  std::string body(ParseNumber<uint64_t>(ends.at(1)).value() + 1 - first, '\0');
  body.resize(ReadAt(OpenInput(file).get(), first, body));
  return {.status = 206, .body = std::move(body)};
}

// An empty home runs Python in an image of 1 GB, from a store that answers each request after the
// argument's milliseconds. The baselines are `dsec pull` of that image, and the same start from a
// store whose layers are uncompressed, as release 0.1.0 wrote them.
void DistantStore(benchmark::State& state) {
  TestHome home;
  const Path folder = home.folder().path();
  Build(home, "large", "toolbox",
        "workspace.run = 'head -c 384M /dev/urandom | base64 | split -b 1M'");
  const auto push = [&](const std::string& image, const std::string& store) {
    home.environment()["DSEC_STORE"] = folder / store;
    return ParseJson(StdoutOrThrow(home.Run({"push", image, "--json"})))["bytes_copied"]
        .get<double>();
  };
  const double debian_size = push(kToolboxImage, "debian");
  const double size = push("large", "compressed");
  push("large", "profiled");
  HostShell(
      "cp -al compressed plain; for layer in $(ls plain/layers); do rm "
      "plain/layers/$layer/erofs.zst; "
      "ln home/store/layers/$layer/erofs plain/layers/$layer; done; sync",
      folder);
  const WebServer server(std::bind_front(ServeWithDelay, folder, 1ms * state.range(0)));

  const auto time_on_cold_node = [&](const std::string& store,
                                     const std::vector<std::string>& command) {
    TestHome cold;
    RemoveTree(cold.home().store());
    cold.environment()["DSEC_STORE"] = store;
    const Duration time = TimeOf([&] { StdoutOrThrow(cold.Run(command)); });
    cold.Run({"node", "stop"});
    return time;
  };
  const std::vector<std::string> start = {"shell", "large", "--", "sh", "-c", kPythonTask};
  time_on_cold_node(folder / "profiled", start);
  const std::string url = "http://" + server.address();
  TimingSamples first;
  TimingSamples profiled;
  TimingSamples uncompressed;
  TimingSamples pull;
  while (state.KeepRunning()) {
    first.Add(time_on_cold_node(url + "/compressed", start));
    uncompressed.Add(time_on_cold_node(url + "/plain", start));
    profiled.Add(time_on_cold_node(url + "/profiled", start));
    pull.Add(time_on_cold_node(url + "/compressed", {"pull", "large"}));
  }
  state.counters = {{"image_MB", size / 1e6},
                    {"debian_percent", 100 * NumberFromScript(home, "du -sb debian") / debian_size},
                    {"first_ms", first.Median()},
                    {"uncompressed_ms", uncompressed.Median()},
                    {"profiled_ms", profiled.Median()},
                    {"pull_ms", pull.Median()},
                    {"first_of_pull", first.Median() / pull.Median()},
                    {"profiled_of_pull", profiled.Median() / pull.Median()}};
}
BENCHMARK(DistantStore)->Arg(30)->Arg(0)->Iterations(5);

// Fifty sandboxes, one after another, get the fixture image's /usr as their workspace and read a
// file of it. In the baseline each unpacks a tar.gz that it can already see.
void Workspace(benchmark::State& state) {
  const TestHome home;
  Build(home, "layered", "python", "workspace.run = 'cp -a /usr .'");
  Build(home, "archived", "python", "workspace.run = 'tar -C / -czf usr.tar.gz usr'");
  const auto start_all = [&](const std::string& image, const std::string& prepare) {
    for (int i = 0; i < 50; ++i) {
      const OwnedSandbox sandbox(home.client().Create({.image = image}));
      const std::string output = OutputOf(sandbox, prepare + "cmp usr/bin/ls /usr/bin/ls");
      if (!output.empty()) throw Error(Code::kInternal, output);
    }
  };
  TimingSamples layer;
  TimingSamples archive;
  while (state.KeepRunning()) {
    layer.Time([&] { start_all("layered", ""); });
    archive.Time([&] { start_all("archived", "tar -xzf usr.tar.gz; "); });
  }
  const std::string size = StdoutOrThrow(home.Run({"shell", "layered", "--", "du", "-sb", "usr"}));
  state.counters = {{"workspace_MB", std::stod(size) / 1e6},
                    {"layer_ms", layer.Median()},
                    {"tar_ms", archive.Median()},
                    {"times_faster", archive.Median() / layer.Median()}};
}
BENCHMARK(Workspace)->Iterations(1);

// No start may write a .pyc file, so stale ones would be compiled each time. The
// baseline is chroot into the same files.
void PythonStart(benchmark::State& state) {
  constexpr int kStarts = 20;
  const TestHome home;
  UnpackImage(home, kFixtureImage);
  const std::string loop = fmt::format(
      "export PYTHONDONTWRITEBYTECODE=1; for i in $(seq {}); do {}; done", kStarts, kPythonTask);
  TimingSamples image;
  TimingSamples folder;
  while (state.KeepRunning()) {
    const OwnedSandbox sandbox(home.client().Create({.image = kFixtureImage}));
    image.Time([&] { OutputOf(sandbox, loop); });
    folder.Time([&] { HostShell("chroot root sh -c " + ShellQuote(loop), home.folder().path()); });
  }
  state.counters = {{"image_ms", image.Median() / kStarts},
                    {"folder_ms", folder.Median() / kStarts},
                    {"ratio", image.Median() / folder.Median()}};
}
BENCHMARK(PythonStart)->Iterations(7);

}  // namespace
}  // namespace dsec::cli
