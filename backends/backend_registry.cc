#include "backends/backend_registry.h"

#include <algorithm>

namespace dsec::backend {

BackendRegistry::BackendRegistry(ContainerHost& host, Path state)
    : host_(host), state_(std::move(state)) {
  RegisterAll();
}

void BackendRegistry::Add(std::unique_ptr<Backend> backend,
                          const std::map<BackendKind, BootSourceKind>& kinds) {
  for (const auto& [kind, boot_source] : kinds)
    registrations_.emplace(kind, Registration{*backend, boot_source});
  backends_.push_back(std::move(backend));
}

std::vector<BackendKind> BackendRegistry::Kinds() const {
  std::vector<BackendKind> kinds;
  kinds.reserve(registrations_.size());
  for (const auto& [kind, registration] : registrations_) kinds.push_back(kind);
  return kinds;
}

bool BackendRegistry::CanRun(BackendKind kind) const {
  return std::ranges::count(at(kind).Capabilities(), FeatureSupportLevel::kMissing,
                            &Capability::support) == 0;
}

std::vector<Capability> BackendRegistry::Capabilities() const {
  std::vector<Capability> all;
  for (const auto& backend : backends_) {
    std::ranges::move(backend->Capabilities(), std::back_inserter(all));
  }
  return all;
}

size_t BackendRegistry::CountExtraDescriptors() const {
  size_t count = 0;
  for (const auto& backend : backends_) count += backend->CountExtraDescriptors();
  return count;
}

void BackendRegistry::ReleaseWarmResources() {
  for (const auto& backend : backends_) backend->ReleaseWarmResources();
}

void BackendRegistry::PurgeDiskCache() {
  for (const auto& backend : backends_) backend->PurgeDiskCache();
}

void BackendRegistry::Clear() {
  registrations_.clear();
  // Empty the list first: a backend's destructor waits, and another fiber may then iterate over it.
  std::exchange(backends_, {}).clear();
}

}  // namespace dsec::backend
