// The requests that the VM backend sends to the guest of a virtual machine, in addition to those in
// protocol.h.
//
// The first request is kBoot, after which the VM is saved as a template. Each VM that is restored
// from the template gets kRefresh and kAssembleRoot. Its guest then waits for kSetUp like any
// other.
//
// A microVM that shares another sandbox is restored from a copy of that sandbox. It gets kRefresh,
// kForkGuest, kSetUp and kShareFiles.

#pragma once

#include "backends/guest/protocol/protocol.h"
#include "base/os/sparse_file.h"

namespace dsec::guest {

// The serial numbers of a VM's disks, and the name of the virtio-serial port for its channel.
inline constexpr const char* kImageDisk = "dsec-image";
inline constexpr const char* kChangesDisk = "dsec-changes";
inline constexpr const char* kUpperDisk = "dsec-upper";
inline constexpr const char* kChannelPort = "dsec";

// A VM has QEMU's user-mode network, where the gateway address leads to QEMU's own loopback.
inline constexpr const char* kMachineNetwork = "198.18.2.0/24";
inline constexpr const char* kMachineGateway = "198.18.2.2";
inline constexpr const char* kMachineNameServer = "198.18.2.3";
inline constexpr const char* kMachineAddress = "198.18.2.15";

// Where a VM finds a layer: in the next `size` bytes of the disk that holds the layers, or, if
// `is_mapped`, in the next persistent memory device.
struct VmLayerLocation {
  uint64_t size = 0;
  bool is_mapped = false;

  static void Fields(auto& self, auto&& field) {
    field("size", self.size);
    field("is_mapped", self.is_mapped);
  }
};

struct VmRefreshRequest {
  std::string entropy;
  Duration time{};       // Since 1970.
  std::string identity;  // 32 hex digits for a new VM. Empty when a paused VM resumes.

  static void Fields(auto& self, auto&& field) {
    field("entropy", self.entropy);
    field("time", self.time);
    field("identity", self.identity);
  }
};

struct AssembleVmRootRequest {
  std::vector<VmLayerLocation> changes;
  std::string hosts;  // Extra lines for /etc/hosts.
  int most_processes = 0;

  static void Fields(auto& self, auto&& field) {
    field("changes", self.changes);
    field("hosts", self.hosts);
    field("most_processes", self.most_processes);
  }
};

// One file, folder or link in the overlay's upper folder.
struct OverlayUpperEntry {
  std::string path;
  uint32_t mode = 0;  // Includes the file type. A character device is a whiteout.
  uint32_t uid = 0;
  uint32_t gid = 0;
  Duration modified{};
  Duration changed{};
  uint64_t inode = 0;
  uint64_t size = 0;
  std::string target;
  bool opaque = false;
  std::map<std::string, std::string> xattrs;  // Includes the redirect of a renamed folder.
  std::optional<DataRanges> sparse_data;

  static void Fields(auto& self, auto&& field) {
    field("path", self.path);
    field("mode", self.mode);
    field("uid", self.uid);
    field("gid", self.gid);
    field("modified", self.modified);
    field("changed", self.changed);
    field("inode", self.inode);
    field("size", self.size);
    field("target", self.target);
    field("opaque", self.opaque);
    field("xattrs", self.xattrs);
    field("sparse_data", self.sparse_data);
  }
};

struct UpperFileRange {
  std::string path;
  uint64_t offset = 0;
  uint64_t size = 0;

  static void Fields(auto& self, auto&& field) {
    field("path", self.path);
    field("offset", self.offset);
    field("size", self.size);
  }
};

// What has happened in the VM so far. The counts are cumulative.
struct VmEventReport {
  uint64_t out_of_memory_kills = 0;
  uint64_t refused_forks = 0;
  std::vector<std::string> opened_decoys;

  static void Fields(auto& self, auto&& field) {
    field("out_of_memory_kills", self.out_of_memory_kills);
    field("refused_forks", self.refused_forks);
    field("opened_decoys", self.opened_decoys);
  }
};

inline constexpr GuestRpcMethod<std::vector<VmLayerLocation>, Nothing> kBoot{
    GuestRequestKind::kBoot};
inline constexpr GuestRpcMethod<VmRefreshRequest, Nothing> kRefresh{GuestRequestKind::kRefresh};
inline constexpr GuestRpcMethod<AssembleVmRootRequest, Nothing> kAssembleRoot{
    GuestRequestKind::kAssembleRoot};
// Returns one page of the upper folder's entries, parents first, starting at the given index. The
// page is empty at the end. Index 0 scans the folder again.
inline constexpr GuestRpcMethod<uint64_t, std::vector<OverlayUpperEntry>> kListUpper{
    GuestRequestKind::kListUpper};
// Returns the given parts of the upper folder's files, concatenated.
inline constexpr GuestRpcMethod<std::vector<UpperFileRange>, std::string> kReadUpper{
    GuestRequestKind::kReadUpper};
// Sets the ports on 127.0.0.1 whose connections are forwarded out of the VM.
inline constexpr GuestRpcMethod<std::vector<uint16_t>, Nothing> kForwardPorts{
    GuestRequestKind::kForwardPorts};
inline constexpr GuestRpcMethod<std::string, Nothing> kWatchDecoy{GuestRequestKind::kWatchDecoy};
inline constexpr GuestRpcMethod<Nothing, VmEventReport> kReportEvents{
    GuestRequestKind::kReportEvents};
inline constexpr GuestRpcMethod<Nothing, Duration> kReadFileClock{GuestRequestKind::kReadFileClock};
// Hands the channel to a new guest with a root of its own, which then waits for kSetUp. The layers
// in `changes` follow those of kAssembleRoot on the same disk.
inline constexpr GuestRpcMethod<AssembleVmRootRequest, Nothing> kForkGuest{
    GuestRequestKind::kForkGuest};
// Shows the new guest the old guest's files, except for the given paths. The old guest then resumes
// its processes.
inline constexpr GuestRpcMethod<std::vector<std::string>, std::vector<std::string>> kShareFiles{
    GuestRequestKind::kShareFiles};

}  // namespace dsec::guest
