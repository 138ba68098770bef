#include "envspec/workshop.h"

#include <sys/utsname.h>

#include <fmt/format.h>

#include "base/child.h"
#include "base/text.h"
#include "envspec/machine_layers.h"

namespace dsec {
namespace {

// A container's limits only cap it, so it gets all there is. A machine is really of its size.
Runtime BuildShape(bool has_disk) {
  if (has_disk) {
    return {.backend = BackendKind::kVm, .cpus = UsableCores(), .memory = GiB(2), .disk = GiB(16)};
  }
  return {.backend = BackendKind::kContainer,
          .cpus = Limits::kMostCpus,
          .memory = GiB(1024),
          .disk = GiB(256)};
}

Runtime BuildRuntime(const RunStep& step, const Runtime& shape) {
  Runtime runtime = step.runtime.With(shape).With(
      {.pids = 8192,
       .idle_timeout = 1min,
       .network = Network{step.offline ? NetworkMode::kNone : NetworkMode::kUnconfinedHost},
       .entrypoint = false});
  // How the builder reaches the network is no part of what a step makes, so these are in no key.
  for (const char* name :
       {"http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"}) {
    if (!step.offline && !Getenv(name).empty()) runtime.env.emplace(name, Getenv(name));
  }
  return runtime;
}

// What the node kept from a step, which its own output does not tell.
std::string RefusalsIn(const ExecResult& result) {
  std::string lines;
  for (const Incident& incident : result.incidents) {
    if (incident.kind != IncidentKind::kRefusedDestination) continue;
    lines += fmt::format("\n{} was refused: {}", incident.subject, incident.detail);
  }
  return lines;
}

}  // namespace

bool Workshop::Has(const Image& image, std::string_view path) {
  return Offload([&] { return store_.layers().Stacked(image.digests()).Find(path) != nullptr; });
}

Digest Workshop::Run(const RunStep& step, const Image& base, const Holder& holder) {
  const Runtime runtime = BuildRuntime(step, BuildShape(Has(base, kDiskFile)));
  const OwnedSandbox sandbox(client_.Create({.image = store_.PutImage(base).text,
                                             .runtime = runtime,
                                             .from = step.files,
                                             .labels = {{"build", step.title}}}));
  for (auto [command, shown] : step.commands) {
    Tell(fmt::format("{}: {}", step.title, shown));
    command.timeout = step.timeout;
    command.output_limit = KiB(16);
    const ExecResult result = sandbox.Exec(command);
    if (result.ok()) continue;
    throw Error(Code::kInvalid,
                fmt::format("'{}' failed ({})\n{}{}", shown, result.Describe(),
                            Trim(result.out.Text() + result.err.Text()), RefusalsIn(result)));
  }
  const Snapshot made =
      sandbox.TakeSnapshot({.holder = holder, .filter = {.exclude = step.exclude}})
          .value_or(Snapshot());
  return made.changes.empty() ? store_.layers().Publish({}, holder) : made.changes.front();
}

void Workshop::Append(BuiltImage& built, std::string name, LayerKind kind,
                      const CachedLayer& layer) {
  constexpr size_t kMostLayers = 400;  // overlayfs stacks 500, and checkpoints need some.
  if (built.image.layers.size() == kMostLayers) {
    throw Error(Code::kTooLarge, fmt::format("an image has at most {} layers", kMostLayers));
  }
  built.image.layers.push_back({.name = std::move(name),
                                .kind = kind,
                                .digest = layer.digest,
                                .size = store_.layers().Size(layer.digest)});
  built.cached.push_back(layer.cached);
}

std::string Architecture() {
  utsname host{};
  uname(&host);
  return host.machine;
}

std::string OciArchitecture() {
  return Replace(Replace(Architecture(), "x86_64", "amd64"), "aarch64", "arm64");
}

Tree FoldersDownTo(const std::string& dest, const Stack& base, const Entry& fresh) {
  Tree folders;
  for (std::string_view path = dest; path.size() > 1; path = ParentOf(path)) {
    const Entry* old = base.Find(path);
    if (old != nullptr && !old->is_folder()) {
      throw Error(Code::kInvalid, fmt::format("'{}' is a file in the base", path));
    }
    folders[std::string(path)] =
        old == nullptr ? fresh : Entry{.mode = old->mode, .uid = old->uid, .gid = old->gid};
  }
  return folders;
}

}  // namespace dsec
