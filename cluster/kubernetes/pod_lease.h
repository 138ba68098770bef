// Makes Kubernetes itself delete a gateway's pods once the gateway has been gone for a while, even
// the pods that were never scheduled and so run nothing that could notice.
//
// Kubernetes's Lease objects do not expire, but a Job does. The lease is a Job that runs no pod,
// has a deadline, and is deleted as soon as the deadline passes. The gateway keeps moving the
// deadline. The Job owns the nodes' Secret and the Secret owns the pods, so the garbage collector
// deletes all three. The Job cannot own the pods directly: `kubectl drain` evicts only pods that
// have a controller, and a Job disowns pods that it did not create.

#pragma once

#include "base/fiber/fiber.h"
#include "cluster/kubernetes/kubernetes_client.h"

namespace dsec::cluster {

struct PodLeaseOptions {
  // A restarted gateway takes over the lease with this identity, and so keeps its pods. It must be
  // a valid label value, and must change whenever `secret_data` does.
  std::string identity;
  std::map<std::string, std::string> labels;
  std::map<std::string, std::string> secret_data;
  std::string image;    // For the Job's pod template, which is required but never used.
  Duration lifetime{};  // How long the lease lasts, at least, after the gateway has gone.
};

class PodLease {
 public:
  struct Secret {
    std::string name;  // The Job has the same name.
    std::string uid;
  };

  PodLease(KubernetesClient& client, PodLeaseOptions options);

  // Starts renewing the lease of an earlier process, if there is one.
  void TakeOverIfPresent();
  // Returns the Secret that must own a new pod. It creates a lease if none is held.
  Secret Hold();
  // Deletes the lease. The destructor only stops renewing it.
  void Release();

 private:
  void Create();
  void Renew();
  [[nodiscard]] Duration RenewalInterval() const;
  [[nodiscard]] int64_t DeadlineForAge(double age) const;

  KubernetesClient& client_;
  PodLeaseOptions options_;
  std::optional<Secret> held_;
  double created_ = 0;  // By the server's clock, in seconds since 1970.
  // The server's clock and this machine's at the same moment.
  std::pair<double, Deadline> clocks_;
  FiberGroup renewing_;
};

}  // namespace dsec::cluster
