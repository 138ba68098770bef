// The settings with which a sandbox runs, as in the [runtime] table of a spec or manifest. Images
// and requests carry them, and the node and the backends apply them.

#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/units.h"
#include "sdk/api/network.h"

namespace dsec {

// This is the only place where a backend is named. The build finds its file, as
// backends/backend_registry.h describes.
enum class BackendKind : uint8_t { kContainer, kFnCall, kMicroVm, kVm };
constexpr auto Names(BackendKind /*unused*/) {
  return std::array{"container", "fncall", "microvm", "vm"};
}

enum class Qos : uint8_t { kBestEffort, kLatencySensitive };
constexpr auto Names(Qos /*unused*/) { return std::array{"best-effort", "latency-sensitive"}; }

enum class GpuMode : uint8_t { kExclusive, kShared };
constexpr auto Names(GpuMode /*unused*/) { return std::array{"exclusive", "shared"}; }

using Variables = std::map<std::string, std::string>;

inline constexpr const char* kDefaultWorkdir = "/workspace";
inline constexpr const char* kDefaultPath =
    "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

// A setting that is unset comes from the image, and otherwise from the defaults below.
struct Runtime {
  std::optional<BackendKind> backend;
  std::optional<std::string> workdir;
  std::optional<std::string> user;
  Variables env;
  std::optional<std::vector<std::string>> shell;
  std::optional<double> cpus;
  std::optional<Bytes> memory;
  std::optional<Bytes> disk;
  std::optional<int> pids;
  std::optional<Duration> idle_timeout;
  std::optional<Qos> qos;
  std::optional<Network> network;
  std::optional<std::vector<std::string>> preload;
  std::optional<bool> entrypoint;  // Whether to start the image's entry point in the background.
  std::optional<bool> dax;         // Whether a microVM maps its layers, so that all share one copy.
  // Whether a full VM's disk contains dsec's guest program. The default is true.
  std::optional<bool> guest;
  std::optional<int> gpus;
  std::optional<GpuMode> gpu_mode;

  [[nodiscard]] std::string Workdir() const { return workdir.value_or(kDefaultWorkdir); }
  // This runtime, with every key that `overrides` sets taken from there.
  [[nodiscard]] Runtime With(const Runtime& overrides) const;

  static void Fields(auto& self, auto&& field) {
    field("backend", self.backend);
    field("workdir", self.workdir);
    field("user", self.user);
    field("env", self.env);
    field("shell", self.shell);
    field("cpus", self.cpus);
    field("memory", self.memory);
    field("disk", self.disk);
    field("pids", self.pids);
    field("idle_timeout", self.idle_timeout);
    field("qos", self.qos);
    field("network", self.network);
    field("preload", self.preload);
    field("entrypoint", self.entrypoint);
    field("dax", self.dax);
    field("guest", self.guest);
    field("gpus", self.gpus);
    field("gpu_mode", self.gpu_mode);
  }
};

inline constexpr Duration kDefaultIdleTimeout = 30min;

struct ResourceLimits {
  static constexpr double kFewestCpus = 0.01;
  static constexpr double kMostCpus = 4096;
  static constexpr int kFewestPids = 2;
  static constexpr int kMostPids = 1 << 22;
  static constexpr int kMostGpus = 256;
  static constexpr Bytes kLeastMemory = MiB(16);
  static constexpr Bytes kLeastDisk = MiB(1);

  double cpus = 2;
  Bytes memory = GiB(2);
  Bytes disk = GiB(4);
  int pids = 1024;
  Qos qos = Qos::kLatencySensitive;

  // Throws kInvalid for a limit that no sandbox could run under.
  static ResourceLimits Of(const Runtime& runtime);
};

}  // namespace dsec
