// A machine's root: an overlay of its layers, with the upper folder on a disk of its own. In a full
// VM the lowest layer is the root that it has booted from, and the whole system moves over.

#pragma once

#include <string>
#include <vector>

#include "backends/guest/machine/machine.h"

namespace dsec::guest {

class MachineRoot {
 public:
  // It works in a new tmpfs, which is the current folder until it is entered.
  MachineRoot(bool is_microvm, Machine::Files& files);

  // Does all that it can, since it runs once and Enter in every clone.
  void MountImage(const std::vector<LayerPlace>& layers);
  void Enter(const Assembly& assembly);

 private:
  void MountLayers(const char* disk, const std::vector<LayerPlace>& layers);
  void ReadAhead() const;
  void WriteScaffold() const;
  void FindMounts();

  bool is_microvm_;
  Machine::Files& files_;
  std::vector<std::string> lower_;  // Lowest first.
  std::vector<std::string> carried_;
};

// Waits for a device whose file `attribute` in `/sys/class/KIND/*` says `name`.
Path FindDevice(const std::string& kind, const char* attribute, std::string_view name);

// Makes the folder first.
void MountOn(const Path& target, const char* type, const std::string& source, uint64_t flags = 0,
             const std::string& options = {});

}  // namespace dsec::guest
