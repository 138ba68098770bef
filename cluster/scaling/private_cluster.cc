#include "cluster/scaling/private_cluster.h"

#include "base/net/url.h"
#include "cluster/kubernetes/kubeconfig.h"

namespace dsec::cluster {
namespace {

TlsIdentity LoadOrCreateTlsIdentity(const Path& folder, const std::string& host) {
  MakeFolders(folder);
  // A job that is resumed on another machine needs a certificate for that one.
  const Path file = folder / (HexOf(DigestOf(host)).substr(0, 12) + ".pem");
  if (!exists(file)) {
    const TlsIdentity made = TlsIdentity::SelfSigned(host);
    WriteFile(folder / "draft", made.certificates + made.key, 0600);
    rename(folder / "draft", file);
  }
  const std::string pem = ReadFile(file);
  const size_t key = pem.rfind("-----BEGIN");
  return {pem.substr(0, key), pem.substr(std::min(key, pem.size()))};
}

// Reuses the port of the previous run, if it is free and `listen` names no port.
TokenListener ListenOnPreviousPort(const Path& folder, const std::string& listen,
                                   const TlsIdentity& identity) {
  HostAndPort address = HostAndPort::Parse(listen);
  const auto last = ParseNumber<uint16_t>(ReadFileIfPresent(folder / "port").value_or(""));
  if (address.port == 0 && last && Succeeds([&] {
        ListenTcp(ResolveEndpoint(HostAndPort{address.host, *last}.Text()).front());
      })) {
    address.port = *last;
  }
  TokenListener listener(ListenerConfig{address.Text(), identity});
  WriteFile(folder / "port", std::to_string(listener.url().address.port));
  return listener;
}

// Pods can seldom resolve this machine's name, and never that of another pod.
std::string AddressForPods(const KubernetesSettings& settings) {
  const WebUrl server = WebUrl::Parse(FindKubernetesAccess(settings.context).server).value();
  std::string address = HostName();
  BestEffort("find this machine's address towards Kubernetes", [&] {
    const IpAddress own =
        OwnAddressTowards(ResolveEndpoint(HostAndPort{server.host, server.port}.Text()).front());
    if (!own.is_loopback()) address = own.Text();
  });
  return address;
}

}  // namespace

PrivateCluster::PrivateCluster(const Home& home, const Path& folder, const Path& node_logs,
                               const ScalingSettings& settings, const Notify& notify)
    : host_(AdvertisedHost(settings.listen, settings)),
      identity_(LoadOrCreateTlsIdentity(folder, host_)),
      token_(HexOf(DigestOf(identity_.key))),
      cluster_state_({.home = home,
                      .folder = folder,
                      .admin = DigestOf(token_),
                      .nodes = DigestOf(TokenForNodes(token_)),
                      .node_timeout = settings.node_timeout,
                      .root_holder_naming = RootProjectHolderPrefix::kUnprefixed},
                     notify),
      gateway_(cluster_state_, AnswerAsFirstGateway(cluster_state_)),
      node_listener_(ListenOnPreviousPort(folder, settings.listen, identity_)),
      local_listener_(ListenerConfig{"127.0.0.1:0"}),
      provider_(MakeNodeProvider(
          {.settings = settings,
           .cluster_id = cluster_state_.cluster(),
           .home = home,
           .logs = node_logs,
           .gateway = ServerUrl{HostAndPort{host_, node_listener_.url().address.port}, true},
           .token = TokenForNodes(token_),
           .trusted = identity_.certificates,
           .is_on_loopback = node_listener_.is_on_loopback()},
          notify)),
      scaler_(cluster_state_.registry(), cluster_state_.demand_tracker, *provider_, settings,
              notify) {
  serving_.Spawn([this] { cluster_state_.RunLoop(); });
  serving_.Spawn([this] { gateway_.Serve(node_listener_); });
  serving_.Spawn([this] { gateway_.Serve(local_listener_); });
  scaling_.Spawn([this] { scaler_.RunLoop(); });
}

PrivateCluster::~PrivateCluster() {
  const CancellationShield shield;
  scaling_.Abort();
  scaler_.ReleaseAll();
}

std::string AdvertisedHost(const std::string& listen, const ScalingSettings& settings) {
  if (!settings.advertise.empty()) return settings.advertise;
  const HostAndPort address = HostAndPort::Parse(listen);
  if (!address.is_any()) return address.host;
  return settings.engine == NodeProviderKind::kKubernetes ? AddressForPods(settings.kubernetes)
                                                          : HostName();
}

}  // namespace dsec::cluster
