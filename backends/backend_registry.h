// The registry in which the node finds the backend for each BackendKind. Each file
// backends/FOLDER/NAME_backend.cc defines `void NAME_backend::Register(BackendRegistry&)`. The
// build finds these functions, and BackendRegistry's constructor calls them.

#pragma once

#include <map>
#include <memory>
#include <vector>

#include "backends/backend.h"

namespace dsec::backend {

class ContainerHost;

class BackendRegistry {
 public:
  // `state` is the node's state folder. Other nodes on this host have theirs in the same parent.
  BackendRegistry(ContainerHost& host, Path state);
  BackendRegistry(const BackendRegistry&) = delete;
  BackendRegistry& operator=(const BackendRegistry&) = delete;

  // Registers `backend` for each of `kinds`.
  void Add(std::unique_ptr<Backend> backend, const std::map<BackendKind, BootSourceKind>& kinds);

  [[nodiscard]] Backend& at(BackendKind kind) const { return registrations_.at(kind).backend; }
  [[nodiscard]] BootSourceKind BootSourceOf(BackendKind kind) const {
    return registrations_.at(kind).boot_source;
  }
  [[nodiscard]] std::vector<BackendKind> Kinds() const;
  // Whether the host has every capability that the backend of `kind` needs.
  [[nodiscard]] bool CanRun(BackendKind kind) const;

  // Each of these calls the Backend method of the same name on every backend.
  [[nodiscard]] std::vector<Capability> Capabilities() const;
  [[nodiscard]] size_t CountExtraDescriptors() const;
  void ReleaseWarmResources();
  void PurgeDiskCache();
  // Destroys the backends, whose sandboxes must be gone.
  void Clear();

  [[nodiscard]] ContainerHost& host() const { return host_; }
  [[nodiscard]] const Path& state() const { return state_; }

 private:
  struct Registration {
    Backend& backend;
    BootSourceKind boot_source;
  };

  void RegisterAll();  // In all_backends.cc.in.

  ContainerHost& host_;
  Path state_;
  std::vector<std::unique_ptr<Backend>> backends_;
  std::map<BackendKind, Registration> registrations_;
};

}  // namespace dsec::backend
