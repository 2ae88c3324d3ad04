// --output FILE, which a run that was stopped, even by SIGKILL, can go on with.
//
// FILE holds results and nothing else. FILE.resume, the journal, says whose they are:
//
//   {"tokendraw_resume":1,"settings":{...}}\n   a checksum of each setting that shapes a result
//   Entry Entry Entry ...                       one for each record, in order
//
// An entry is on the disk before its result is written, so the journal may be ahead of FILE and
// never behind it. A run goes on only if its settings, its records so far and all of FILE agree
// with the journal. The one thing that it drops is a last result that was torn.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "json/parse.h"

namespace tokendraw::cli {

std::uint64_t checksum(std::string_view bytes);

struct Tally {
  std::uint64_t records = 0;
  std::uint64_t failed = 0;
  std::uint64_t cut_off = 0;  // Sequences.

  void add(const Tally& more);
};

class OutputFile {
 public:
  struct Options {
    std::string path;
    bool overwrite = false;
  };

  // Locks the file, and changes nothing in it yet. `settings` is an object of texts, by the flags'
  // names. Throws InvalidRequest("output") if the file is the input, or in use.
  OutputFile(Options options, const Json& settings, int input_descriptor);

  // Checks what an earlier run left, and counts its records. `next_input` gives the checksum of
  // each record in turn. Throws InvalidRequest("output") if the file is not this run's.
  Tally resume(const std::function<std::optional<std::uint64_t>()>& next_input);

  // Drops all but what resume() counted.
  void start();

  // One record's result. It may wait in memory until flush().
  void add(std::uint64_t input, std::string_view text, const Tally& tally);
  void flush();  // Throws std::system_error.

 private:
  struct Entry {
    std::uint64_t input = 0;   // Checksums of the record,
    std::uint64_t output = 0;  // and of its result.
    std::uint64_t size = 0;
    std::uint32_t lines = 0;
    std::uint16_t failed = 0;
    std::uint16_t cut_off = 0;
    std::array<char, 16> start{};  // Of the result, to know it by if it is torn.
  };

  class Descriptor {
   public:
    Descriptor() = default;
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;
    ~Descriptor();

    int number = -1;
  };

  [[noreturn]] void refuse(const std::string& problem) const;
  void check_settings(const std::string& opening) const;
  bool is_torn(std::string_view rest, const Entry& entry) const;

  Options options_;
  std::string journal_path_;  // Empty for a pipe or a device, which has no past.
  std::string opening_;       // The journal's first line.
  Descriptor file_;
  Descriptor journal_;
  std::uint64_t kept_bytes_ = 0;
  std::uint64_t kept_journal_bytes_ = 0;
  std::string unwritten_;
  std::string unwritten_entries_;
};

}  // namespace tokendraw::cli
