#include "backends/vm/qemu_vm.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "backends/vm/initramfs.h"

namespace dsec::backend {
namespace {

namespace file = machine_file;

// The memory that QEMU itself needs, including its cache of translated code.
constexpr Bytes kQemuOverhead = MiB(384);
constexpr std::array kStateFiles = {file::kDevices, file::kPages, file::kVideo, file::kUpper,
                                    file::kDisk};

void RunTool(std::vector<std::string> argv) {
  const ProgramResult result = RunProgram({.argv = argv});
  if (!result.termination.ok()) throw Error(Code::kInternal, argv[0] + " failed: " + result.output);
}

void MakeSparseFile(const Path& path, Bytes size) {
  Check(ftruncate(Open(path, O_WRONLY | O_CREAT, 0644).get(), static_cast<off_t>(size.count)),
        "create", path.native());
}

// The virtual size is a big-endian number in the header of a qcow2 image.
uint64_t VirtualSizeOf(const FileExtent& disk) {
  std::array<char, sizeof(uint64_t)> bytes{};
  ReadAt(Open(disk.file, O_RDONLY).get(), disk.offset + 24, bytes);
  return be64toh(std::bit_cast<uint64_t>(bytes));
}

std::string NameOfLayer(const char* disk, size_t number) {
  return fmt::format("{}-{}", disk, number);
}

}  // namespace

QemuVm::QemuVm(const VmHost& host, VmHardware hardware, SandboxPlan plan)
    : host_(host), hardware_(std::move(hardware)), plan_(std::move(plan)) {
  const ResourceLimits of_qemu{.cpus = plan_.limits.cpus,
                               .memory = {hardware_.memory.count + kQemuOverhead.count}};
  Offload([&] {
    folder_.emplace(host.state);
    cgroup_ = host.containers.cgroups().Create(of_qemu);
  });
  auto [node_end, guest_end] = MakeSocketPair(SOCK_STREAM);
  guest_end_ = std::move(guest_end);
  channel_.emplace(
      std::move(node_end),
      CpuSamplingConfig{.prepare_sample = [this] { return PrepareSample(); },
                        .cpus = host.containers.cgroups().CpusAvailableTo(plan_.limits)});
}

// Each virtual core is a thread of QEMU, which sleeps while that core is idle.
std::function<CpuSample()> QemuVm::PrepareSample() const {
  if (!qemu_ || is_killed_) return nullptr;
  const InterceptedThreadCountsAs intercepted = plan_.egress->is_connecting()
                                                    ? InterceptedThreadCountsAs::kAsleep
                                                    : InterceptedThreadCountsAs::kReady;
  return [intercepted, pid = PidOf(qemu_->process())] {
    CpuSample sample;
    SampleProcess(Open("/proc", O_PATH | O_DIRECTORY), pid, intercepted, sample);
    return sample;
  };
}

QemuVm::~QemuVm() {
  qemu_.reset();
  Offload([&] {
    cgroup_.reset();
    folder_.reset();
  });
}

std::vector<guest::VmLayerLocation> QemuVm::ChangeLayerLocations() const {
  std::vector<guest::VmLayerLocation> places;
  places.reserve(plan_.changes.size());
  for (const Path& layer : plan_.changes) places.push_back({.size = file_size(layer)});
  return places;
}

void QemuVm::MakeDisks() {
  for (const char* name : kStateFiles) WriteFile(folder() / name, "");
  MakeSparseFile(folder() / file::kUpper, hardware_.upper);
  RunTool({FindSystemProgram("mke2fs", "e2fsprogs"), "-q", "-t", "ext4", "-O",
           "^has_journal,^resize_inode", "-m", "0", "-E", "lazy_itable_init=1,nodiscard",
           folder() / file::kUpper});
  if (hardware_.disk) {
    RunTool({FindProgram("qemu-img", "qemu-utils"), "create", "-f", "qcow2", folder() / file::kDisk,
             std::to_string(Offload([&] { return VirtualSizeOf(*hardware_.disk); }))});
  }
}

void QemuVm::Boot(VmStartMode start_mode) {
  MakeDisks();
  writes_template_ = start_mode == VmStartMode::kBootToCreateTemplate;
  if (writes_template_) {
    source_template_ = folder();
    Offload([&] {
      MakeSparseFile(source_template_ / file::kMemory, hardware_.memory);
      if (hardware_.is_microvm())
        WriteFile(source_template_ / file::kInitramfs, MakeInitramfs(plan_.boot_files.modules));
      // The guest kernel maps whole units, and QEMU cannot map past the end of a file, so pad it.
      for (size_t i = 0; i < hardware_.image.size(); ++i) {
        if (!hardware_.image[i].is_mapped) continue;
        const Path padded = source_template_ / NameOfLayer(file::kImage, i);
        MakeSparseFile(padded, {});
        CopySparsely(plan_.image[i], padded);
        MakeSparseFile(padded, {hardware_.image[i].size});
      }
    });
  }
  Launch(start_mode);
  if (!writes_template_) LocateMemory();
}

QemuJailFiles QemuVm::JailFor() const {
  QemuJailFiles jail{.has_kvm = hardware_.accelerator == QemuAccelerator::kKvm};
  WriteFile(folder() / file::kScreen, "");
  for (const char* name : {file::kDevices, file::kUpper, file::kDisk, file::kScreen}) {
    jail.writable[name] = folder() / name;
  }
  for (size_t i = 0; i < plan_.image.size(); ++i) {
    const std::string name = NameOfLayer(file::kImage, i);
    jail.readable[name] = hardware_.image[i].is_mapped ? source_template_ / name : plan_.image[i];
  }
  for (size_t i = 0; i < plan_.changes.size(); ++i) {
    jail.readable[NameOfLayer(file::kChanges, i)] = plan_.changes[i];
  }
  jail.texts[file::kImage] = DescribeJoinedDisk(file::kImage, hardware_.image);
  jail.texts[file::kChanges] = DescribeJoinedDisk(file::kChanges, ChangeLayerLocations());
  if (hardware_.disk) {
    jail.readable[file::kBaseDisk] = hardware_.disk->file;
  } else {
    jail.readable[file::kKernel] = plan_.boot_files.kernel;
    jail.readable[file::kInitramfs] = source_template_ / file::kInitramfs;
  }
  return jail;
}

void QemuVm::Launch(VmStartMode start_mode) {
  // A VM that booted without a template is restored on top of a memory file that is all zeros.
  if (source_template_.empty()) MakeSparseFile(folder() / file::kMemory, hardware_.memory);
  const Fd memory = Open((source_template_.empty() ? folder() : source_template_) / file::kMemory,
                         writes_template_ ? O_RDWR : O_RDONLY);
  std::vector<std::string> arguments = QemuArguments(hardware_, start_mode, !plan_.changes.empty());
  QemuJailFiles jail = Offload([&] { return JailFor(); });
  qemu_ = std::make_shared<QemuProcess>(
      host_.containers,
      QemuProcess::Launch{.arguments = std::move(arguments),
                          .jail = std::move(jail),
                          .memory = memory,
                          .channel = guest_end_,
                          .cgroup = *cgroup_,
                          .egress = *plan_.egress,
                          .unconfined_network = plan_.unconfined_network,
                          .on_exit = [this] { shutdown(guest_end_.get(), SHUT_RDWR); }});
  if (is_killed_) Kill();
}

// Called only when QEMU starts, since the guest kernel can later map a device over any address.
void QemuVm::LocateMemory() {
  constexpr uint64_t kPlainAddress = MiB(1).count;  // Firmware regions lie below this.
  const uint64_t address = qemu_->TranslateAddress(kPlainAddress) - kPlainAddress;
  memory_ = {PidOf(qemu_->process()), address, hardware_.memory};
}

// The saved device state omits video memory, like all other memory. If the guest kernel has
// unmapped the video memory, only the content of the screen is lost.
void QemuVm::WithVideoMemory(void (*use)(const ProcessMemoryRange&, const Path&)) const {
  if (hardware_.is_microvm()) return;
  BestEffort("copy a machine's video memory", [&] {
    const Json buses = qemu_->Ask("query-pci");
    for (const Json& device : buses.at(0).at("devices")) {
      if (device.at("qdev_id") != "screen") continue;
      const uint64_t address = qemu_->TranslateAddress(device.at("regions").at(0).at("address"));
      const ProcessMemoryRange video{PidOf(qemu_->process()), address, kVideoMemory};
      Offload([&] { use(video, folder() / file::kVideo); });
    }
  });
}

// Despite its name, xen-save-devices-state works without Xen. It saves the device state without the
// memory, in a form that QEMU loads as an incoming migration.
void QemuVm::Save() {
  qemu_->Ask("stop");
  qemu_->Ask("xen-save-devices-state",
             {{"filename", fmt::format("/{}", file::kDevices)}, {"live", false}});
  if (!writes_template_) Offload([&] { SavePrivatePages(memory_, folder() / file::kPages); });
  WithVideoMemory(SavePrivatePages);
}

void QemuVm::Restore() {
  Launch(VmStartMode::kRestore);
  LocateMemory();
  // Restore memory first, since the devices check their state against the queues in it.
  Offload([&] { RestorePrivatePages(memory_, folder() / file::kPages); });
  // A guest can leave its devices in a state that QEMU refuses.
  if (const Fd state = Open(folder() / file::kDevices, O_RDONLY);
      !BestEffort("restore a machine's devices", [&] { qemu_->LoadDeviceState(state); })) {
    throw guest::GuestChannelBroken{"its devices cannot be restored"};
  }
  WithVideoMemory(RestorePrivatePages);
  Continue();
}

void QemuVm::Continue() {
  qemu_->Ask("cont");
  Offload([&] { WriteFile(folder() / file::kPages, ""); });
}

void QemuVm::CopyState(const Path& saved, Path source_template) {
  source_template_ = std::move(source_template);
  Offload([&] {
    for (const char* name : kStateFiles) CopySparsely(saved / name, folder() / name);
  });
}

void QemuVm::CopyStateTo(const Path& copy) const {
  Offload([&] {
    for (const char* name : kStateFiles) CopySparsely(folder() / name, copy / name);
  });
}

void QemuVm::Kill() {
  is_killed_ = true;
  if (qemu_) qemu_->process().Signal(SIGKILL);
  shutdown(guest_end_.get(), SHUT_RDWR);
}

}  // namespace dsec::backend
