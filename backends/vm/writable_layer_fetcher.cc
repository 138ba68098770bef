#include "backends/vm/writable_layer_fetcher.h"

#include <fcntl.h>

namespace dsec::backend {
namespace {

constexpr Duration kLayerFetchTimeout = 10min;
constexpr Bytes kMostListed = MiB(512);
constexpr uint64_t kBatchBytes = MiB(2).count;
constexpr size_t kBatchFiles = 512;

// Any error from the guest becomes kTooLarge, so that it counts as the sandbox's fault, not dsec's.
template <class Argument, class Answer>
Answer AskGuestForLayer(guest::GuestChannel& channel, guest::GuestRpcMethod<Argument, Answer> call,
                        const Argument& argument) {
  try {
    return channel.Ask(call, argument, kLayerFetchTimeout);
  } catch (const Error& error) {
    throw Error(Code::kTooLarge, error.message());
  }
}

DataRanges RangesToFetch(const guest::OverlayUpperEntry& entry) {
  return entry.sparse_data.value_or(DataRanges{{.size = entry.size}});
}

// The ranges to fetch, split into pieces that each fit in a batch.
DataRanges PiecesToFetch(const guest::OverlayUpperEntry& entry) {
  DataRanges pieces;
  for (const FileDataExtent& range : RangesToFetch(entry)) {
    for (uint64_t done = 0; done < range.size; done += kBatchBytes) {
      pieces.push_back({range.offset + done, std::min(kBatchBytes, range.size - done)});
    }
  }
  return pieces;
}

}  // namespace

OverlayUpperListing WritableLayerFetcher::List(guest::GuestChannel& channel) const {
  OverlayUpperListing listing{.content = file_};
  for (uint64_t listed = 0;;) {
    std::vector<guest::OverlayUpperEntry> page =
        AskGuestForLayer(channel, guest::kListUpper, uint64_t{listing.items.size()});
    if (page.empty()) return listing;
    for (guest::OverlayUpperEntry& entry : page) {
      listed +=
          sizeof(OverlayUpperListing::Item) + Encode(entry).size() + (128 * entry.xattrs.size());
      if (entry.sparse_data) listed += entry.sparse_data->size() * sizeof(FileDataExtent);
      if (!S_ISREG(entry.mode)) entry.size = 0;
      if (entry.sparse_data && !AreValidRanges(*entry.sparse_data, entry.size)) {
        throw guest::GuestChannelBroken{"it listed a sparse file that cannot exist"};
      }
      listing.items.push_back({std::move(entry)});
    }
    if (listed > kMostListed.count)
      throw Error(Code::kTooLarge, "there are too many files for a layer");
  }
}

OverlayUpperListing WritableLayerFetcher::Fetch(guest::GuestChannel& channel) {
  OverlayUpperListing listing = List(channel);
  std::map<Version, const guest::OverlayUpperEntry*> wanted;
  uint64_t total = 0;
  for (const auto& [entry, offset] : listing.items) {
    if (entry.size == 0 ||
        !wanted.try_emplace({entry.inode, entry.changed, entry.size}, &entry).second) {
      continue;
    }
    for (const FileDataExtent& range : RangesToFetch(entry)) {
      if (range.size > limit_.count - total) {
        throw Error(Code::kTooLarge, "the files are larger than " + Format(limit_));
      }
      total += range.size;
    }
  }
  // If this fails halfway, the next call starts from nothing.
  std::map<Version, uint64_t> known = std::exchange(offsets_, {});
  if (known.empty() || size_ > (2 * total) + MiB(64).count) {
    known.clear();
    size_ = 0;
    Offload([&] { WriteFile(file_, "", 0600); });
  }

  std::map<Version, uint64_t> offsets;
  std::vector<guest::UpperFileRange> batch;
  uint64_t end = size_;
  for (const auto& [version, entry] : wanted) {
    const bool is_known = known.contains(version);
    offsets[version] = is_known ? known[version] : end;
    if (is_known) continue;
    for (const FileDataExtent& piece : PiecesToFetch(*entry)) {
      batch.push_back({entry->path, piece.offset, piece.size});
      end += batch.back().size;
      if (end - size_ >= kBatchBytes || batch.size() == kBatchFiles)
        Append(channel, std::exchange(batch, {}));
    }
  }
  if (!batch.empty()) Append(channel, batch);
  for (auto& [entry, offset] : listing.items) {
    if (entry.size > 0) offset = offsets[{entry.inode, entry.changed, entry.size}];
  }
  offsets_ = std::move(offsets);
  return listing;
}

void WritableLayerFetcher::Append(guest::GuestChannel& channel,
                                  const std::vector<guest::UpperFileRange>& parts) {
  uint64_t asked = 0;
  for (const guest::UpperFileRange& part : parts) asked += part.size;
  const std::string bytes = AskGuestForLayer(channel, guest::kReadUpper, parts);
  if (bytes.size() != asked)
    throw guest::GuestChannelBroken{"it sent the wrong amount of file content"};
  Offload([&] { WriteAt(Open(file_, O_WRONLY).get(), size_, bytes); });
  size_ += asked;
}

}  // namespace dsec::backend
