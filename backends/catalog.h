// A node's backends. Each file backends/FOLDER/NAME_backend.cc defines
// `void NAME_backend::Register(Catalog&)`, which the build finds and the constructor calls.

#pragma once

#include <map>
#include <memory>
#include <vector>

#include "backends/container/container_host.h"

namespace dsec::backend {

class Catalog {
 public:
  // `state` is the node's own folder. The host's other nodes have theirs beside it.
  Catalog(ContainerHost& host, Path state);
  Catalog(const Catalog&) = delete;
  Catalog& operator=(const Catalog&) = delete;

  // `kinds` are those that `backend` serves.
  void Add(std::unique_ptr<Backend> backend, const std::map<BackendKind, Boots>& kinds);

  [[nodiscard]] Backend& at(BackendKind kind) const { return served_.at(kind).backend; }
  [[nodiscard]] Boots BootsOf(BackendKind kind) const { return served_.at(kind).boots; }
  [[nodiscard]] std::vector<BackendKind> Kinds() const;
  // Whether its backend has no capability missing.
  [[nodiscard]] bool CanRun(BackendKind kind) const;

  // As in Backend, for all of them.
  [[nodiscard]] std::vector<Capability> Capabilities() const;
  [[nodiscard]] size_t CountExtraDescriptors() const;
  void Cool();
  void Purge();
  // Destroys the backends, whose sandboxes must be gone.
  void Clear();

  [[nodiscard]] ContainerHost& host() const { return host_; }
  [[nodiscard]] const Path& state() const { return state_; }

 private:
  struct Served {
    Backend& backend;
    Boots boots;
  };

  void RegisterAll();  // In all_backends.cc.in.

  ContainerHost& host_;
  Path state_;
  std::vector<std::unique_ptr<Backend>> backends_;
  std::map<BackendKind, Served> served_;
};

}  // namespace dsec::backend
