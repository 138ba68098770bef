#include "cluster/scaling/scaling_settings.h"

namespace dsec::cluster {

ScalingSettings ScalingSettings::Of(const std::optional<Toml>& table) {
  ScalingSettings settings;
  if (!table) return settings;
  table->Allow({"engine", "partition", "burst_partition", "max_nodes", "sbatch_args",
                "sandboxes_per_core", "gpus_per_node", "idle_timeout", "node_timeout",
                "orphan_timeout", "listen", "advertise", "program", "kubernetes"});
  table->Read("engine", settings.engine, &Toml::Enum<NodeProviderKind>);
  table->Read("partition", settings.partition, &Toml::String);
  table->Read("burst_partition", settings.burst_partition, &Toml::String);
  table->Read("max_nodes", settings.max_nodes, &Toml::Integer, 1, 10'000);
  table->Read("sbatch_args", settings.sbatch_args, &Toml::Strings);
  table->Read("sandboxes_per_core", settings.sandboxes_per_core, &Toml::Integer, 1, 10'000);
  table->Read("gpus_per_node", settings.gpus_per_node, &Toml::Integer, 0,
              ResourceLimits::kMostGpus);
  table->Read("idle_timeout", settings.idle_timeout, &Toml::Time);
  table->Read("node_timeout", settings.node_timeout, &Toml::Time);
  table->Read("orphan_timeout", settings.orphan_timeout, &Toml::Time);
  table->Read("listen", settings.listen, &Toml::String);
  table->Read("advertise", settings.advertise, &Toml::String);
  table->Read("program", settings.program, &Toml::HostPath);
  if (const auto listen = table->Find("listen")) {
    Within(listen->Where(), [&] { HostAndPort::Parse(settings.listen); });
  }
  if (constexpr Duration kLeast = 3 * kHeartbeatInterval; settings.node_timeout < kLeast) {
    throw table->Require("node_timeout").ValueError("must be at least " + Format(kLeast));
  }
  // Without `engine`, work that is meant for a cluster would silently run on this machine.
  if (!table->Find("engine") && table->Find("kubernetes")) {
    throw table->ValueError("expected 'engine'", "add: engine = \"kubernetes\"");
  }
  if (!table->Find("engine") && (table->Find("partition") || table->Find("max_nodes"))) {
    throw table->ValueError("expected 'engine'", "add: engine = \"slurm\"");
  }
  if (table->Find("kubernetes") || settings.engine == NodeProviderKind::kKubernetes) {
    settings.kubernetes =
        KubernetesSettings::Of(table->Require("kubernetes"), settings.gpus_per_node);
  }
  return settings;
}

}  // namespace dsec::cluster
