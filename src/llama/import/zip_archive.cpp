#include "llama/import/zip_archive.h"

#include <algorithm>

#include "llama/import/byte_reader.h"
#include "llama/import/stored_tensor.h"

namespace tokendraw::llama {
namespace {

constexpr std::uint64_t kMaxDirectoryBytes = 2 << 20;
constexpr std::uint64_t kInZip64 = 0xFFFFFFFF;  // The real value is in a wider field.

void expect_record(ByteReader& reader, std::string_view signature) {
  if (reader.take(4) != signature) throw std::runtime_error("its ZIP directory is malformed");
}

// The archive ends with where its directory lies. In ZIP64, a record before that end says it.
ZipEntry find_directory(const std::filesystem::path& file, std::uint64_t size) {
  const std::uint64_t tail_bytes = std::min<std::uint64_t>(size, 1 << 17);
  const std::string tail = read_zip_entry(file, {size - tail_bytes, tail_bytes}, tail_bytes);
  const std::size_t end = tail.rfind("PK\5\6");
  if (end == tail.npos) throw std::runtime_error("it is cut short");
  const std::size_t end64 = tail.rfind("PK\6\6", end);
  const bool is_wide = end >= 20 && tail.compare(end - 20, 4, "PK\6\7") == 0 && end64 != tail.npos;
  ByteReader record(std::string_view(tail).substr(is_wide ? end64 : end));
  record.take(is_wide ? 40 : 12);
  const std::uint64_t bytes = record.number(is_wide ? 8 : 4);
  return {record.number(is_wide ? 8 : 4), bytes};
}

ByteReader zip64_fields(std::string_view extra) {
  for (ByteReader fields(extra); fields.rest().size() >= 4;) {
    const std::uint64_t id = fields.number(2);
    const std::string_view data = fields.take(fields.number(2));
    if (id == 1) return ByteReader(data);
  }
  return ByteReader({});
}

// An entry's bytes follow a header of its own, whose name and padding vary in length.
std::uint64_t skip_local_header(const std::filesystem::path& file, std::uint64_t offset) {
  const std::string header = read_zip_entry(file, {offset, 30}, 30);
  ByteReader reader(header);
  expect_record(reader, "PK\3\4");
  reader.take(22);
  const std::uint64_t name_bytes = reader.number(2);
  return offset + header.size() + name_bytes + reader.number(2);
}

void check_within(const std::filesystem::path& file, ZipEntry entry) {
  const std::uint64_t size = std::filesystem::file_size(file);
  if (entry.offset > size || entry.bytes > size - entry.offset) {
    throw std::runtime_error("it is cut short");
  }
}

}  // namespace

std::string read_zip_entry(const std::filesystem::path& file, ZipEntry entry, std::uint64_t most) {
  check_within(file, entry);
  if (entry.bytes > most) {
    throw std::runtime_error("its table of contents has over " + std::to_string(most) + " bytes");
  }
  std::string bytes(entry.bytes, '\0');
  read_bytes(file, entry.offset, bytes.data(), bytes.size());
  return bytes;
}

std::map<std::string, ZipEntry> read_zip_directory(const std::filesystem::path& file) {
  const std::string directory = read_zip_entry(
      file, find_directory(file, std::filesystem::file_size(file)), kMaxDirectoryBytes);
  std::map<std::string, ZipEntry> entries;
  for (ByteReader reader(directory); !reader.rest().empty();) {
    expect_record(reader, "PK\1\2");
    reader.take(6);
    if (reader.number(2) != 0) throw std::runtime_error("it is compressed");
    reader.take(8);
    std::uint64_t packed = reader.number(4), bytes = reader.number(4);
    const std::uint64_t name_bytes = reader.number(2), extra_bytes = reader.number(2);
    const std::uint64_t comment_bytes = reader.number(2);
    reader.take(8);
    std::uint64_t header = reader.number(4);
    const std::string name(reader.take(name_bytes));
    ByteReader wide = zip64_fields(reader.take(extra_bytes));
    reader.take(comment_bytes);
    for (std::uint64_t* field : {&bytes, &packed, &header}) {
      if (*field == kInZip64) *field = wide.number(8);
    }
    entries[name] = {skip_local_header(file, header), bytes};
    check_within(file, entries[name]);
  }
  return entries;
}

}  // namespace tokendraw::llama
